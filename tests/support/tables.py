"""Rows in a form in which headrace's and pyarrow's can be compared."""

import decimal

import numpy as np
import pyarrow as pa


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (np.ndarray, list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, decimal.Decimal):
        return str(value)
    value = value.item() if isinstance(value, np.generic) else value
    return "nan" if value != value else value


def reference(table):
    """The rows of a pyarrow table, with times as counts of their unit."""
    for position, field in enumerate(table.schema):
        if pa.types.is_temporal(field.type):
            integers = table.column(position).cast(f"int{field.type.bit_width}")
            table = table.set_column(position, field.name, integers)
    return plain(table.to_pylist())


def every_kind():
    """Four rows, in each of Arrow's layouts."""
    words, lists = ["é", "", None, "more than twelve bytes"], [[1, 2], [], None, [3, None]]
    return pa.table(
        {
            "int": pa.array([1, None, -3, 4], pa.int8()),
            "big": pa.array([2**64 - 1, 0, 1, 2], pa.uint64()),
            "half": np.array([1, 2, 3, np.nan], np.float16),
            "bool": [True, False, None, True],
            "text": words,
            "large": pa.array(words, pa.large_string()),
            "view": pa.array(words, pa.string_view()),
            "category": pa.array(["a", "b", "a", None]).dictionary_encode(),
            "coded": pa.array([5, None, 5, 7]).dictionary_encode(),
            "runs": pa.RunEndEncodedArray.from_arrays([1, 3, 4], ["a", None, "b"]),
            "bytes": [b"\0", b"", b"a\0", None],
            "pairs": pa.array([b"ab", None, b"cd", b"ef"], pa.binary(2)),
            "ragged": lists,
            "long": pa.array(lists, pa.large_list(pa.int16())),
            "viewed": pa.array(lists, pa.list_view(pa.int32())),
            "fixed": pa.array([[1, 2], None, [3, None], [5, 6]], pa.list_(pa.int32(), 2)),
            "boxes": [[[1.0, 2.0]], [], [[1.0], [2.0, 3.0]], [[4.0, 5.0], None]],
            "tags": pa.array([["a"], None, ["b", "a"], []], pa.list_(pa.dictionary("int8", "str"))),
            "struct": [{"a": 1, "b": [{"c": "x"}]}, None, {"a": None, "b": []}, {"a": 2}],
            "map": pa.array([[("a", 1)], [], None, [("b", 2)]], pa.map_(pa.string(), pa.int32())),
            "nothing": [None] * 4,
        }
    )
