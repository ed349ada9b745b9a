"""Runs a function both ways, for the compiler's tests."""

import re

import numpy as np

import headrace as hr


def interpreted(function):
    """The same function, with a side effect that keeps it in Python."""
    calls = []

    def wrapper(*args):
        calls.append(None)
        return function(*args)

    return wrapper


def outcomes(dataset):
    """Each element, or the type of the exception that stands in its place."""
    found = []
    for index in range(len(dataset)):
        try:
            found.append(dataset[index])
        except Exception as error:
            found.append(type(error))
    return found


def assert_same(found, expected, close=False):
    assert type(found) is type(expected), (found, expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, close)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if close and expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(found, expected)
    else:
        assert found == expected


def how_it_ran(dataset):
    """The last function's lines of `explain` that begin with `native:` or `Python:`."""
    step = re.split(r"^(?:map|filter)\(", dataset.explain(), flags=re.MULTILINE)[-1]
    return re.findall(r"^\s*((?:native|Python): .*)$", step, re.MULTILINE)


def is_native(dataset):
    lines = how_it_ran(dataset)
    return bool(lines) and all(line.startswith("native:") for line in lines)


def compare(source, function, close=False):
    """Asserts that `map` gives what Python gives, and returns the mapped dataset."""
    mapped, reference = source.map(function, seed=7), source.map(interpreted(function), seed=7)
    assert_same(list(mapped), list(reference), close)
    return mapped


def elements(items):
    """A dataset of exactly these elements, whatever their types and shapes."""
    return hr.Dataset.from_source(list(items))
