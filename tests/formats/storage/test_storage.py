"""Buckets and HTTP, against servers on loopback."""

# ruff: noqa: F811

import base64
import json
import os
import random
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from servers import KEY, SECRET, Handler, bucket, s3_servers, web  # noqa: F401

RECORDS = [random.Random(i).randbytes(3000) for i in range(100)]


def write(path, records=RECORDS, **options):
    with hr.io.TFRecordWriter(path, **options) as writer:
        for record in records:
            writer.write(record)


@pytest.fixture
def shard(web, tmp_path):
    write(tmp_path / "shard")
    web.files["/b/shard"] = (tmp_path / "shard").read_bytes()
    return web.files["/b/shard"]


def url_of(web, scheme):
    return f"{web.url}/b/shard" if scheme == "http" else f"{scheme}://b/shard"


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_listing_a_bucket(bucket, scheme):
    root = getattr(bucket, scheme)
    names = ["cat/a b+c%20.jpg", "cat/deep/é猫.png", "dog/B.JPG", "set[v2]/x#?.png"]
    for name in [*names, "cat/._a.jpg", "cat.txt"]:
        (bucket.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (bucket.folder / name).write_text(name)
    images = hr.ImageFolderDataset(root)
    assert images.class_names == ["cat", "dog", "set[v2]"]
    assert list(images.map(lambda path, label: (hr.io.read_file(path), label))) == [
        (name.encode(), label) for name, label in zip(names, [0, 0, 1, 2], strict=True)
    ]
    assert list(hr.Dataset.list_files(f"{root}/**/*.png")) == [f"{root}/{n}" for n in names[1::2]]
    assert list(hr.Dataset.list_files(f"{root}/set[v2]/*")) == [f"{root}/{names[3]}"]
    for missing in [f"{root}/ca/*", f"{root}/cat/none", f"{scheme}://no-such-bucket/*"]:
        with pytest.raises(hr.NotFoundError):
            hr.Dataset.list_files(missing)


def test_a_listing_of_several_pages(bucket):
    for i in range(1100):
        (bucket.folder / f"{i:04}").touch()
    paths = hr.Dataset.list_files(f"{bucket.s3}/*")
    assert list(paths) == [f"{bucket.s3}/{i:04}" for i in range(1100)]
    assert hr.io.read_file(paths[0]) == b""


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_records_in_a_bucket(bucket, scheme):
    root = getattr(bucket, scheme)
    write(f"{root}/train", num_shards=3)
    write(f"{root}/packed", compression_type="GZIP")
    expected = RECORDS[0::3] + RECORDS[1::3] + RECORDS[2::3]
    assert list(hr.TFRecordDataset(bucket.folder / "train*")) == expected
    assert list(hr.TFRecordDataset(f"{root}/packed")) == RECORDS
    streamed = hr.TFRecordDataset(f"{root}/train*")
    assert list(streamed) == expected
    assert streamed.cardinality() == hr.UNKNOWN_CARDINALITY
    assert sorted(streamed.shuffle(5)) == sorted(RECORDS)
    for index in [True, f"{root}/indexes"]:
        local = hr.TFRecordDataset(bucket.folder / "train*").shuffle(seed=1)
        assert list(hr.TFRecordDataset(f"{root}/train*", index=index).shuffle(seed=1)) == list(
            local
        )
    assert len(os.listdir(bucket.folder / "indexes")) == 3
    write(f"{root}/train", RECORDS[::-1], num_shards=3)
    with pytest.raises(hr.StorageError, match="has changed"):
        list(streamed)


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_large_upload_appears_only_when_whole(bucket, scheme):
    url, records = f"{getattr(bucket, scheme)}/large", [bytes([i]) * 1_000_000 for i in range(18)]
    with pytest.raises(KeyError), hr.io.TFRecordWriter(url) as writer:
        for record in records:
            writer.write(record)
        raise KeyError
    with pytest.raises(hr.NotFoundError):
        hr.TFRecordDataset(url)
    write(url, records)
    assert list(hr.TFRecordDataset(url)) == records


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_two_shuffled_pipelines_stay_paired(bucket, scheme):
    count = 24
    for side, size in [("low", 4), ("high", 16)]:
        (bucket.folder / side).mkdir()
        for i in range(count):
            Image.new("RGB", (size, size), (i, 0, 0)).save(bucket.folder / side / f"{i}.png")

    def load(path):
        image = hr.image.decode_png(hr.io.read_file(path), channels=3)
        return hr.image.convert_image_dtype(image, np.float32)

    def side(name):
        paths = hr.Dataset.list_files(f"{getattr(bucket, scheme)}/{name}/*.png", shuffle=False)
        return paths.map(load).shuffle(count, seed=12345679).batch(8).prefetch(4)

    low, high, batches = side("low"), side("high"), set()
    for _ in range(3):
        (small,), (large,) = low.take(1), high.take(1)
        assert large.shape == (8, 16, 16, 3)
        np.testing.assert_array_equal(small[:, 0, 0], large[:, 0, 0])
        batches.add(small.tobytes())
    assert len(batches) == 3


def test_aws_profiles(bucket, s3_servers, monkeypatch, tmp_path):
    (bucket.folder / "a").write_bytes(b"contents")
    answer = json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET})
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key={SECRET}\n\n"
        f"[wrong]\n# aws_secret_access_key = {SECRET}\n"
        f"aws_access_key_id = {KEY}\naws_secret_access_key = not-the-secret\n"
    )
    (tmp_path / ".aws/config").write_text(
        f"[profile process]\ncredential_process = echo '{answer}'\n"
        f"[profile failing]\ncredential_process = false\n"
        f"[profile public]\nservices = mine\n"
        f"[services mine]\ns3 =\n  endpoint_url = {s3_servers.public}\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    def read(profile):
        monkeypatch.setenv("AWS_PROFILE", profile)
        return hr.io.read_file(f"{bucket.s3}/a")

    assert read("") == read("process") == b"contents"
    for profile, message in [("wrong", "403"), ("absent", "not exist"), ("failing", "no keys")]:
        with pytest.raises(PermissionError, match=message):
            read(profile)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_servers.public)
    assert read("public") == b"contents"


def test_public_buckets_get_unsigned_requests(web, shard):
    assert hr.io.read_file("s3://b/shard") == hr.io.read_file("gs://b/shard") == shard
    assert [request.headers["Authorization"] for request in web.seen] == [None, None]


def test_a_google_service_account(web, shard, monkeypatch, tmp_path):
    account = {"gcs_base_url": web.url, "disable_oauth": True}
    account |= {"client_email": "", "private_key": "", "private_key_id": ""}
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GOOGLE_BASE_URL", web.url)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    assert hr.io.read_file("gs://b/shard") == shard


@pytest.mark.parametrize(
    ("scheme", "lacks"),
    [("s3", ""), ("gs", ""), ("az", ""), ("http", ""), ("http", "etag"), ("http", "ranges length")],
)
def test_a_broken_download_goes_on(web, shard, scheme, lacks):
    web.knows -= set(lacks.split())
    records = hr.TFRecordDataset(url_of(web, scheme))
    web.faults = ["drop", 503]
    assert list(records) == RECORDS
    assert not web.faults
    web.faults, web.seen = ["drop", 503], []
    assert hr.io.read_file(url_of(web, scheme)) == shard
    if "length" not in lacks:
        assert web.seen[-1].headers["Range"] == f"bytes={len(shard) // 2}-{len(shard) - 1}"


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize("fault", [503, 404, "drop", "stall"])
def test_a_lasting_failure_is_an_error(web, shard, monkeypatch, scheme, fault):
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.4")
    records, found = hr.TFRecordDataset(url_of(web, scheme)), []
    # Without ranges, no try gets further than the first.
    web.knows.remove("ranges")
    web.lasting_fault = fault
    with pytest.raises(hr.StorageError, match=url_of(web, scheme)):
        found.extend(records)
    assert found == RECORDS[: len(found)]


def test_a_file_that_changes_mid_download_is_an_error(web, shard):
    web.faults = ["drop"]
    web.before_get = lambda: web.faults or web.files.update({"/b/shard": shard[::-1]})
    with pytest.raises(hr.StorageError, match="has changed"):
        hr.io.read_file(url_of(web, "http"))


def test_bad_addresses(web, monkeypatch):
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.2")
    with pytest.raises(hr.StorageError, match="refused"), socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        hr.io.read_file(f"http://127.0.0.1:{unused.getsockname()[1]}/a")
    with pytest.raises(hr.PipelineError, match="hdfs:// is not a known"):
        hr.io.read_file("hdfs://127.0.0.1/a")


def test_credentials_are_sent_and_never_shown(web, shard, monkeypatch):
    url = web.url.replace("//", "//me:hunter%402@") + "/b/shard?sig=hunter3%2F"
    records = hr.TFRecordDataset(url)
    shown = [records.explain(), repr(records), json.dumps(iter(records).state_dict())]
    shown.append(hr.Dataset.list_files(url).explain())
    assert web.seen[0].path == "/b/shard?sig=hunter3%2F"
    assert base64.b64decode(web.seen[0].headers["Authorization"].split()[1]) == b"me:hunter@2"
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]:
        monkeypatch.setenv(name, "hunter4")
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.2")
    for web.lasting_fault in [403, 400, 500]:
        for attempt in [
            lambda: list(records),
            lambda: hr.io.read_file(url),
            lambda: hr.io.read_file("s3://b/shard"),
            lambda: hr.io.read_file("s3://me:hunter5@b/shard"),
            lambda: hr.Dataset.list_files("s3://b/*"),
        ]:
            with pytest.raises(hr.Error) as raised:
                attempt()
            shown.append(f"{raised.value} {vars(raised.value)}")
    assert "hunter" not in "".join(shown)


def test_many_reads_are_in_flight_together(web):
    web.files["/a"] = b"contents"
    paths = hr.Dataset.from_tensor_slices([f"{web.url}/a"] * 32)
    batches = paths.map(hr.io.read_file).batch(32).with_options(hr.Options(threads=1))
    list(batches)
    together = threading.Barrier(32, timeout=10)
    web.before_get = lambda: together.broken or together.wait()
    (batch,) = batches
    assert list(batch) == [b"contents"] * 32
    assert not together.broken


def test_forking_and_exiting_with_a_stalled_download(web, shard):
    web.files["/stalls"] = shard
    web.before_get = lambda: web.seen[-1].path == "/stalls" and web.stopping.wait()
    script = f"""
import os, headrace as hr
url = "{web.url}/b/shard"
stalled = iter(hr.TFRecordDataset([url, "{web.url}/stalls"]))
next(stalled)
child = os.fork()
assert len(list(hr.TFRecordDataset(url))) == 100
if child:
    assert os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=25)


def test_a_long_range_of_missing_files_is_not_asked_for_to_its_end(web, monkeypatch):
    asked = []
    monkeypatch.setattr(Handler, "do_HEAD", lambda it: (asked.append(it.path), it.answer(None)))
    with pytest.raises(hr.NotFoundError, match="shard-00000"):
        hr.Dataset.list_files(f"{web.url}/shard-{{00000..99999}}")
    assert 0 < len(asked) < 5000
