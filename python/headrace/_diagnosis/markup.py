"""Building HTML in which text stays text."""

from __future__ import annotations

import html
from collections.abc import Iterable
from importlib import resources
from typing import TypeAlias


class Markup(str):
    """HTML that is safe to include as it is. Every other string is escaped."""


Content: TypeAlias = "str | Iterable[Content]"


def join(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(html.escape(content))
    return Markup("".join(map(join, content)))


def tag(name: str, /, *children: Content, **attributes: object) -> Markup:
    """An element. `name` may carry a class, as in `div.card`; `_` in an attribute is `-`."""
    name, _, classes = name.partition(".")
    if classes:
        attributes["class"] = classes.replace(".", " ")
    written = "".join(
        f' {k.replace("_", "-")}="{html.escape(str(v))}"' for k, v in attributes.items()
    )
    closing = "" if name == "img" else f"{join(children)}</{name}>"
    return Markup(f"<{name}{written}>{closing}")


def table(headings: Iterable[str], rows: Iterable[Iterable[Content]]) -> Markup:
    head = tag("tr", (tag("th", heading) for heading in headings))
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("div.scroll", tag("table", tag("thead", head), tag("tbody", body)))


def fragment(body: Markup) -> str:
    """`body` with its style, which applies to nothing else on a notebook's page."""
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return f"<style>{style}</style>{tag('div.headrace', body)}"


def page(title: str, body: Markup) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
        'media-src data:">'
        f'{tag("title", title)}<body style="margin:0">{fragment(body)}</body></html>'
    )
