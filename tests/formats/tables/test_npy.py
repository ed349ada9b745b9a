import gzip
import io
import struct

import numpy as np
import pytest

import headrace as hr

DTYPES = [
    "?",
    "i1",
    "u1",
    "<i2",
    ">u2",
    ">i4",
    "<u8",
    "<f2",
    "<f4",
    ">f4",
    ">f8",
    "<U3",
    ">U2",
    "S3",
]


def saved(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def assert_same(found, expected):
    if expected.dtype.kind in "SU":
        assert np.asarray(found, object).tolist() == expected.tolist()
    else:
        native = expected.astype(expected.dtype.newbyteorder("="))
        np.testing.assert_array_equal(found, native, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_matches_numpy(dtype):
    for shape in [(), (0,), (3, 0), (5,), (2, 3), (2, 3, 4)]:
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
        for order, version in [("C", (1, 0)), ("F", (2, 0)), ("F", (3, 0))]:
            contents = saved(np.lib.format.write_array, array.copy(order), version)
            assert_same(hr.io.decode_npy(contents), array)


def test_a_decoded_array_is_the_callers_own():
    contents = saved(np.save, np.arange(4))
    hr.io.decode_npy(contents)[:] = 0
    assert hr.io.decode_npy(contents).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}]), "pickled"),
        (np.zeros(2, complex), "real and imaginary"),
        (np.zeros(2, "i4,f4"), "structured"),
        (np.zeros(2, "M8[s]"), "int64"),
    ],
)
def test_dtypes_that_elements_cannot_have_are_refused(array, message):
    with pytest.raises(TypeError, match=message):
        hr.io.decode_npy(saved(np.save, array))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_matches_numpy_and_is_checked(save):
    arrays = {"x": np.arange(600.0).reshape(20, 30).T, "é": np.array(3)}
    contents = saved(save, **arrays)
    found = hr.io.decode_npz(contents)
    assert list(found) == list(arrays)
    for name, array in arrays.items():
        assert_same(found[name], array)
    damaged = contents[:400] + bytes([contents[400] ^ 1]) + contents[401:]
    assert hr.io.decode_npz(damaged, ["é"]) == {"é": 3}
    with pytest.raises(hr.DataError, match=r"array 'x'.*damaged"):
        hr.io.decode_npz(damaged)


def idx(array, code):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(
    ("code", "dtype"), [(8, "u1"), (9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")]
)
def test_idx_of_every_type(code, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    assert_same(hr.io.decode_idx(idx(array, code)), array)
    assert_same(hr.io.decode_idx(gzip.compress(idx(array, code))), array)


def test_every_cut_is_an_error():
    array = np.arange(6, dtype=np.uint8)
    for decode, contents in [
        (hr.io.decode_npy, saved(np.save, array)),
        (hr.io.decode_npz, saved(np.savez, array)[:-2]),
        (hr.io.decode_idx, idx(array, 8)),
        (hr.io.decode_idx, gzip.compress(idx(array, 8))),
    ]:
        for size in range(len(contents) - 2):
            with pytest.raises(hr.DataError):
                decode(contents[:size])


def test_a_huge_shape_is_refused_without_allocating():
    header = {"descr": "<f8", "fortran_order": True, "shape": (2**40, 2**40)}
    with pytest.raises(hr.DataError, match="0 bytes do not make"):
        hr.io.decode_npy(saved(np.lib.format.write_array_header_1_0, header))


def test_real_files_match_numpy(samples):
    paths = list((samples / "corpus/npy").rglob("*.np[yz]"))
    assert len(paths) > 20
    for path in paths:
        expected = np.load(path)
        if path.suffix == ".npz":
            found = hr.io.decode_npz(path.read_bytes())
            for name in expected:
                assert_same(found[name], expected[name])
        elif expected.dtype.kind in "cV":
            with pytest.raises(hr.WrongTypeError):
                hr.io.decode_npy(path.read_bytes())
        else:
            assert_same(hr.io.decode_npy(path.read_bytes()), expected)
    for path in (samples / "corpus/idx/mnist").iterdir():
        contents = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = (10_000, 28, 28) if "images" in path.name else (10_000,)
        expected = np.frombuffer(contents, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
        assert_same(hr.io.decode_idx(path.read_bytes()), expected)
