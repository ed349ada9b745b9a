"""`headrace view FILES`: a preview of whatever `headrace inspect` can read."""

from __future__ import annotations

import argparse
import json
import operator
import subprocess
import sys
import tempfile
import webbrowser
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import headrace as hr
from headrace._diagnosis import clips


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="headrace view",
        usage="%(prog)s [options] FILES",
        description="Shows examples as a page of pictures or a table. It takes the files and the "
        "reader's options as headrace inspect does.",
        allow_abbrev=False,
    )
    parser.add_argument("-n", type=int, default=24, help="how many examples (default: 24)")
    parser.add_argument("-o", "--output", type=Path, help="save the page here, and open no browser")
    parser.add_argument("--box-format", default="xyxy", help="as in headrace.image (default: xyxy)")
    options, inputs = parser.parse_known_args(argv)
    if not inputs:
        parser.error("name the files to view")

    command = [sys.executable, "-m", "headrace", "inspect", "--json", *inputs]
    inspected = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    found = json.loads(inspected.stdout or "{}")
    if "reader" not in found:
        if "error" in found:
            print(f"error: {found['error']['message']}", file=sys.stderr)
        return inspected.returncode
    # inspect leaves credentials and signatures out of the URLs that it prints.
    if urls := [given for given in inputs if "://" in given and ("?" in given or "@" in given)]:
        found["arguments"][next(iter(found["arguments"]))] = urls
    try:
        preview = _dataset(found).preview(options.n, found["class_names"], options.box_format)
        page = options.output or Path(tempfile.mkdtemp(prefix="headrace-"), "view.html")
        preview.save(page)
    except (hr.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(f"{preview}\n\nThe page is {page}")
    if options.output is None and sys.stdout.isatty():
        webbrowser.open(page.as_uri())
    return 0


def _dataset(found: Mapping[str, Any]) -> hr.Dataset:
    dataset: hr.Dataset = operator.attrgetter(found["reader"])(hr)(**found["arguments"])
    if found["holds"] == "Example":
        return dataset.map(hr.io.parse_single_example).map(_unwrapped)
    if found["holds"] == "SequenceExample":
        return dataset.map(hr.io.parse_single_sequence_example)
    if found["decoder"] is None:
        return dataset
    decode: Callable[[bytes], Any] = operator.attrgetter(found["decoder"])(hr)
    is_video = found["decoder"].startswith("video.")

    def load(path: str, *label: Any) -> dict[str, Any]:
        name = path.partition("?")[0].rpartition("/")[2] if "://" in path else Path(path).name
        data = clips.overview(path) if is_video else decode(hr.io.read_file(path))
        example = {"data": data, "file": name}
        return example | {"label": label[0]} if label else example

    if found["class_names"]:
        # In order, a folder would show only its first class.
        return dataset.shuffle(seed=0).map(load)
    is_array = found["format"] in ("npy", "idx") and found["files"] == 1
    return dataset.map(load).map(lambda x: x["data"]).unbatch() if is_array else dataset.map(load)


def _unwrapped(example: Mapping[str, Any]) -> dict[str, Any]:
    """Features of one value as that value, so that encoded images and labels are seen as such."""
    return {key: x[0] if getattr(x, "shape", None) == (1,) else x for key, x in example.items()}
