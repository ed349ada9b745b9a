"""The names that a function uses, and whether it is the user's own."""

from __future__ import annotations

import dis
import functools
import os
import sys
from types import CodeType
from typing import NamedTuple

_HEADRACE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
_INSTALLED = frozenset({"site-packages", "dist-packages"})


@functools.lru_cache(4096)
def is_own(module: object) -> bool:
    """Whether a module is the user's, and not Python's or an installed library's."""
    if not isinstance(module, str) or module.partition(".")[0] in sys.stdlib_module_names:
        return module is None
    found = sys.modules.get(module) or sys.modules.get(module.partition(".")[0])
    file = (vars(found).get("__file__") if found else None) or ""
    return module == "__main__" or not (
        file.startswith(_HEADRACE) or _INSTALLED & set(file.split(os.sep))
    )


class Uses(NamedTuple):
    names: frozenset[str]
    """Attributes, globals, imports, and strings that `getattr` might be given."""
    variables: tuple[str, ...]
    """The globals that it reads or assigns."""
    imports: tuple[str, ...]


@functools.lru_cache(4096)
def uses(code: CodeType, in_depth: bool) -> Uses:
    """What `code` and the functions within it use. Only `names` is found unless `in_depth`."""
    names = {*code.co_names, *(x for x in code.co_consts if type(x) is str and x.isidentifier())}
    variables, imports = [], []
    for step in dis.get_instructions(code) if in_depth else ():
        if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
            variables.append(step.argval)
        elif step.opname == "IMPORT_NAME":
            imports.append(step.argval)
    for inner in (uses(x, in_depth) for x in code.co_consts if isinstance(x, CodeType)):
        names |= inner.names
        variables += inner.variables
        imports += inner.imports
    return Uses(frozenset(names), tuple(dict.fromkeys(variables)), (*imports,))
