"""What differs between versions of Python. `scripts/test-versions` runs this folder on each."""

import argparse
import ast
import asyncio.tasks
import dataclasses
import inspect
import pickle
import runpy
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from compiler_support import compare, how_it_ran, is_native
from headrace._compiler.reading import bytecode

since_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="new in Python 3.15")

PUSH_ONE = {"load", "const", "take", "null", "copy", "global", "load_cell", "function", "next"}
POP_ONE = {"pop", "store", "store_cell", "store_global", "function_part", "import"}


def stack_effect(name, argument):
    match name:
        case "apply" | "build":
            return 1 - argument[1]
        case "build_dict":
            return 1 - len(argument)
        case "call":
            return -1 - argument[0]
        case "add_to":
            return -argument[2]
        case "unpack":
            return argument[0] + (-1 if argument[1] is None else argument[1])
        case "unknown":
            return argument[1]
        case "call_unpacked" | "store_item":
            return -3
        case "store_attribute":
            return -2
    return (name in PUSH_ONE) - (name in POP_ONE or name.startswith("jump_if"))


@pytest.mark.parametrize("module", [argparse, ast, asyncio.tasks, dataclasses, statistics])
def test_translated_code_keeps_its_stack_balanced(module):
    """A misread instruction shows as two paths that meet with stacks of different depth."""
    whole = compile(Path(module.__file__).read_bytes(), module.__file__, "exec")
    for source in bytecode.codes_in(whole):
        if source.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            continue
        code, depths, pending = bytecode.decode(source), {}, [(0, 0)]
        while pending:
            index, depth = pending.pop()
            if index in depths:
                assert depths[index] == depth, code.place(index)
                continue
            depths[index] = depth
            name, argument = code.ops[index]
            assert depth == 1 if name == "return" else depth >= 0, code.place(index)
            after = depth + stack_effect(name, argument)
            if name in bytecode.JUMPS:
                more = argument[1] if name == "fork" else -2 * (name == "next")
                pending.append((argument[0], after + more))
            if name not in ("return", "raise", "jump"):
                pending.append((index + 1, after))


def leave_loops_early(x):
    for i in range(3):
        for j in range(3):
            try:
                if j > i:
                    break
                x = x + j
            except ValueError:
                continue
        if x > 4:
            return x
    return -1


@pytest.mark.parametrize(
    "function",
    [
        leave_loops_early,
        lambda x: (x * -1, x + True, x + False, x + len(""), x is None),
        lambda x: np.array(list(x + k for k in range(3))),  # noqa: C400
        lambda x: x + len(set(k % 2 for k in range(3))),  # noqa: C401
        lambda x: all(x > k for k in (1, 2)) or any(x == k for k in (0,)),
    ],
)
def test_forms_that_versions_compile_differently(function):
    mapped = compare(hr.Dataset.range(5), function)
    assert is_native(mapped), how_it_ran(mapped)


def test_empty_bytes_equal_the_empty_string_in_python_too():
    seen = []
    lines = hr.Dataset.from_tensor_slices([b"a", b""])
    assert list(lines.filter(lambda line: seen.append(0) or line != "")) == [b"a"]


def test_an_unknown_version_warns_once_and_gives_the_same_elements():
    program = """
import headrace as hr
from headrace._compiler.reading import bytecode
bytecode.NEWEST_VERSION = (3, 10)
ds = hr.Dataset.range(3).map(lambda x: x + 1).map(lambda x: x * 2)
assert list(ds) == list(ds) == [2, 4, 6] and "native:" not in ds.explain()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("They will run as plain Python") == 1


@pytest.fixture
def with_lazy_import(tmp_path, monkeypatch):
    """Gives a function that reads `SCALE` from a module which has not been loaded yet."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def make(scale):
        sys.modules.pop("scaling", None)
        (tmp_path / "scaling.py").write_text(f"SCALE = {scale}")
        (tmp_path / "job.py").write_text("lazy from scaling import SCALE\nf = lambda x: x * SCALE")
        function = runpy.run_path(tmp_path / "job.py")["f"]
        assert "scaling" not in sys.modules
        return function

    yield make
    sys.modules.pop("scaling", None)


@since_3_15
def test_lazy_imports_are_compiled_cached_and_pickled(with_lazy_import, tmp_path):
    numbers = hr.Dataset.range(3)
    assert list(numbers.map(with_lazy_import(2), native=True)) == [0, 2, 4]
    assert list(pickle.loads(pickle.dumps(numbers.map(with_lazy_import(3))))) == [0, 3, 6]
    for scale in (4, 5):
        cached = numbers.map(with_lazy_import(scale)).cache(tmp_path / "cache")
        assert list(cached) == [0, scale, 2 * scale]


@since_3_15
def test_a_frozendict_is_looked_up_natively():
    table = frozendict({0: 5, 1: 7, "scale": 2})  # noqa: F821
    mapped = compare(hr.Dataset.range(2), lambda x: x * table["scale"] + table.get(1))
    assert is_native(mapped), how_it_ran(mapped)
