import gzip
import io
import json
import subprocess
import sys
import tarfile

import pytest

import headrace as hr


def archive(members, format=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as tar:
        for name, contents in members:
            info = tarfile.TarInfo(name)
            if contents is None:
                info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.SYMTYPE
            else:
                info.size = len(contents)
            tar.addfile(info, io.BytesIO(contents or b""))
    return file.getvalue()


@pytest.fixture
def write(tmp_path):
    def write(contents, name="shard.tar"):
        (tmp_path / name).write_bytes(
            contents if isinstance(contents, bytes) else archive(contents)
        )
        return tmp_path / name

    return write


def test_names_split_at_the_first_dot_and_the_error_says_so(write):
    path = write([(f"take.{n}.{kind}", b"x") for n in "12" for kind in ["jpg", "cls"]])
    (sample,) = hr.WebDataset(path)
    assert list(sample) == ["__key__", "__url__", "1.jpg", "1.cls", "2.jpg", "2.cls"]
    for asking in [hr.WebDataset(path, ["jpg"]), hr.WebDataset(path).map(lambda s: s["jpg"])]:
        with pytest.raises(KeyError, match=r"shard\.tar.*first dot.*take\.1\.jpg.*split_at='last'"):
            list(asking)
    assert [s["__key__"] for s in hr.WebDataset(path, split_at="last")] == ["take.1", "take.2"]


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_samples_are_the_same_in_order_by_position_and_compressed(write, format):
    keys = [f"a.b/{'é' * 9 * n}{n}" for n in range(30)]
    members = [("a.b/", None), ("README", b"no extension"), ("__meta__/x.json", b"{}")]
    for n, key in enumerate(keys):
        members += [
            (f"{key}.JPG", bytes(512 * n)),
            (f"a.b/._{n}.jpg", b"litter"),
            (f"{key}.cls", b"1"),
        ]
    contents = archive(members, format)
    expected = [{"__key__": key, "jpg": bytes(512 * n), "cls": b"1"} for n, key in enumerate(keys)]
    dataset = hr.WebDataset(write(contents), ["__key__", "jpg;png", "cls"])
    assert list(dataset) == [dataset[n] for n in range(len(dataset))] == expected
    joined = write(gzip.compress(contents + contents), "twice.tgz")
    assert list(hr.WebDataset(joined, ["__key__", "jpg", "cls"])) == expected * 2


def test_braces_name_shards(write, tmp_path):
    paths = [str(write([(f"{n}.txt", b"")], f"s-{n:02}.tar")) for n in range(3)]
    assert [s["__url__"] for s in hr.WebDataset(tmp_path / "s-{00..02}.tar")] == paths


@pytest.mark.parametrize("size", [100, 3 * 1024, 3 * 1024 + 200, 3 * 1024 + 512, 3 * 1024 + 513])
def test_a_cut_archive_never_ends_quietly(write, size):
    path = write(archive([(f"{n}.txt", b"text") for n in range(5)])[:size])
    for dataset in [hr.WebDataset(path), hr.WebDataset(path).shuffle()]:
        with pytest.raises(hr.DataError, match=r"shard\.tar, record \d: .*cut"):
            list(dataset)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("b.jpg", b""), ("b.JPG", b"")], "two members for 'jpg'"),
        ([("b.jpg", None)], "'b.jpg' is not a plain file"),
        ([("b.png", b"")], "sample 'b' has no 'jpg', only 'png'"),
    ],
)
def test_a_bad_sample_fails_alone(write, members, message):
    iterator = iter(hr.WebDataset(write([("a.jpg", b"a"), *members, ("c.jpg", b"c")]), "jpg"))
    assert next(iterator) == {"jpg": b"a"}
    with pytest.raises(hr.Error, match=f"record 1: .*{message}"):
        next(iterator)
    assert list(iterator) == [{"jpg": b"c"}]


# It runs apart, without PyTorch, which webdataset would import if it could.
REFERENCE = """
import json, sys
sys.modules["torch"] = None
from webdataset.tariterators import group_by_keys, tar_file_expander
shards = [{"url": path, "stream": open(path, "rb")} for path in sys.argv[1:]]
json.dump(list(group_by_keys(tar_file_expander(shards))), sys.stdout, default=bytes.hex)
"""


def test_real_files_match_webdataset(samples):
    paths = sorted(map(str, (samples / "corpus/webdataset").glob("*/*")))
    output = subprocess.check_output([sys.executable, "-c", REFERENCE, *paths])
    found = json.dumps(list(hr.WebDataset(paths)), default=bytes.hex)
    assert json.loads(found) == json.loads(output)
