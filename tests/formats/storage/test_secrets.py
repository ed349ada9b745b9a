"""Credentials are never shown, and stored data runs no code."""

# ruff: noqa: F811

import base64
import collections
import io
import json
import logging
import pickle
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace.__main__ import main
from readers import READERS, WIDTH, write_lines
from servers import web  # noqa: F401

SECRET = "hunter2"


@pytest.fixture
def shown(caplog, capfd, monkeypatch):
    """Collects what a user could see, and checks it, with the log and the output, at the end."""
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.2")
    caplog.set_level(logging.DEBUG)
    yield (texts := [])
    texts += [*capfd.readouterr(), *(record.getMessage() for record in caplog.get_records("call"))]
    login = base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert [text for text in texts if SECRET in text or login in text] == []


def failure(attempt, *arguments):
    with pytest.raises(hr.Error) as raised:
        attempt(*arguments)
    assert not isinstance(raised.value, hr.InternalError)
    return "".join(traceback.format_exception(raised.value)) + repr(vars(raised.value))


def signed(web, path):
    return web.url.replace("//", f"//me:{SECRET}@") + f"{path}?signature={SECRET}"


def descriptions(ds):
    elements = iter(ds)
    next(elements)
    seen = [elements.state_dict(), elements.stats(), ds.element_spec, repr(elements)]
    return [ds.explain(), repr(ds), *map(str, seen)]


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_readers_keep_a_urls_secrets(web, shown, tmp_path, reader):
    reader.write(tmp_path / "a", ["x" * WIDTH] * 3)
    web.files["/a"] = contents = (tmp_path / "a").read_bytes()
    url = signed(web, "/a")
    ds = reader.open(url)
    shown += [*descriptions(ds), str(list(ds)), failure(list, ds.map(hr.image.decode_image))]
    list(ds.cache(tmp_path / "stored"))
    ds.save(tmp_path / "stored")
    shown += [path.read_text("latin-1") for path in (tmp_path / "stored").iterdir()]
    for web.lasting_fault in [401, 500, "drop"]:
        web.knows.discard("ranges")
        shown.append(failure(lambda: list(reader.open(url))))
    # Skipped errors, and an empty file, are logged.
    web.lasting_fault = None
    for web.files["/a"] in [contents[: len(contents) // 2 + 1], b""]:
        try:
            list(reader.open(url).ignore_errors())
        except hr.DataError as error:
            shown.append(str(error))


@pytest.mark.parametrize("source", ["list_files", "slices", "captured"])
def test_reports_keep_a_urls_secrets(web, shown, source):
    web.files["/a"], url = b"contents", signed(web, "/a")
    paths = {
        "list_files": hr.Dataset.list_files(url),
        "slices": hr.Dataset.from_tensor_slices([url]),
        "captured": hr.Dataset.range(1).map(lambda _: url),
    }[source]
    ds = paths.map(hr.io.read_file).repeat()
    report = ds.profile(0.05)
    shown += [*descriptions(ds), str(report), report.to_html(), str(report.to_dict())]
    shown.append(failure(list, ds.map(hr.image.decode_image).take(1)))


@pytest.mark.parametrize("command", [["inspect"], ["inspect", "--json"], ["verify"], ["convert"]])
def test_the_command_keeps_a_urls_secrets(web, shown, tmp_path, command):
    web.files["/a.csv"] = b"a,b\n1,2\n"
    output = ["-o", str(tmp_path / "out")] if command == ["convert"] else []
    assert main([*command, signed(web, "/a.csv"), *output]) == 0
    assert main([*command, signed(web, "/absent"), *output]) != 0


def test_writers_keep_a_urls_secrets(web, shown, tmp_path):
    url = signed(web, "/a")
    write_lines(tmp_path / "a", "abc")
    shown.append(failure(hr.io.TFRecordWriter(url).close))
    shown.append(failure(hr.io.TFRecordWriter(url, num_shards=2).close))
    shown.append(failure(len, hr.TextLineDataset(tmp_path / "a", index=url)))
    shown.append(failure(hr.Dataset.range(1).save, url))
    shown.append(failure(hr.Dataset.range(1).cache, url))
    shown.append(repr(hr.io.TFRecordWriter(url)))


# None of these can be requested, except from the test's own server.
MISTAKES = [
    "http://me:{secret}#x@{host}/a",
    "http://me:{secret}?x@{host}/a",
    "http://me:x]/{secret}@{host}/a",
    "http://me:x/y@{secret}@{host}/a",
    "http://me:{secret}@{host}x/a",
    "http://{host}/a#{secret}",
    "HTTP://me:{secret}@{host}/a",
    " http://me:{secret}@{host}/a",
    "http:/me:{secret}@{host}/a?{secret}",
    "cache::http://me:{secret}@{host}/a",
    "az://{host}/a?sig={secret}",
    "s3://key:{secret}/x@b/a",
    "s3://key:x/{secret}@b/*",
    "gs://key:{secret}*@b/a",
    "http://{host}/{{9..1}}?{secret}",
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistaken_url_keeps_its_secrets(web, shown, mistake):
    url = mistake.format(secret=SECRET, host=web.url.removeprefix("http://"))
    attempts = [hr.io.read_file, hr.TFRecordDataset, hr.ImageFolderDataset, hr.Dataset.load]
    attempts += [hr.Dataset.list_files, lambda url: hr.TfdsDataset(url, "train")]
    shown += [failure(attempt, url) for attempt in attempts]


KEY = json.dumps({"private_key": SECRET, "private_key_id": SECRET, "client_email": ""})
ENVIRONMENTS = [
    ("s3", {"AWS_ACCESS_KEY_ID": SECRET, "AWS_SECRET_ACCESS_KEY": SECRET}),
    ("s3", {"AWS_ACCESS_KEY_ID": SECRET}),
    ("s3", {"AWS_ACCESS_KEY_ID": f"{SECRET}\n", "AWS_SECRET_ACCESS_KEY": f"{SECRET}\n"}),
    ("s3", {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_TOKEN": f"{SECRET}\r"}),
    ("s3", {"AWS_ENDPOINT_URL": f"http://me:{SECRET}@HOST"}),
    ("s3", {"AWS_ENDPOINT_URL": f"http://me:{SECRET} x@HOST"}),
    ("gs", {"STORAGE_EMULATOR_HOST": f"me:{SECRET}@HOST"}),
    ("gs", {"GOOGLE_BEARER_TOKEN": SECRET}),
    ("gs", {"GOOGLE_BEARER_TOKEN": f"{SECRET}\n"}),
    ("gs", {"GOOGLE_APPLICATION_CREDENTIALS": KEY}),
    ("gs", {"GOOGLE_SERVICE_ACCOUNT": KEY}),
    ("gs", {"GOOGLE_SERVICE_ACCOUNT_KEY": KEY}),
    ("gs", {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(KEY)}),
]


@pytest.mark.parametrize(("scheme", "variables"), ENVIRONMENTS)
def test_the_environment_keeps_its_secrets(web, shown, monkeypatch, scheme, variables):
    """The server echoes each request that it refuses."""
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setenv("GOOGLE_BASE_URL", web.url)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.replace("HOST", web.url.removeprefix("http://")))
    for web.lasting_fault in [403, 500]:
        shown.append(failure(hr.io.read_file, f"{scheme}://b/a"))
        shown.append(failure(hr.Dataset.list_files, f"{scheme}://b/*"))
        shown.append(failure(lambda: hr.io.TFRecordWriter(f"{scheme}://b/a").close()))


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_in_the_place_of_stored_data_are_not_run(tmp_path):
    trap, ds = pickle.dumps(Trap(tmp_path / "sprung")), hr.Dataset.range(3)
    write_lines(tmp_path / "lines", "abc")
    len(hr.TextLineDataset(tmp_path / "lines", index=tmp_path / "index"))
    list(ds.cache(tmp_path / "cache"))
    ds.save(tmp_path / "saved")
    for path in tmp_path.glob("*/*"):
        path.write_bytes(trap)
    assert len(hr.TextLineDataset(tmp_path / "lines", index=tmp_path / "index")) == 3
    np.save(array := io.BytesIO(), np.array([Trap(tmp_path / "sprung")]))
    state = iter(ds).state_dict()
    for attempt in [
        lambda: list(ds.cache(tmp_path / "cache")),
        lambda: hr.Dataset.load(tmp_path / "saved"),
        lambda: hr.io.decode_npy(array.getvalue()),
        lambda: iter(ds).load_state_dict(trap),
        *(lambda key=key: iter(ds).load_state_dict(state | {key: trap}) for key in state),
    ]:
        failure(attempt)
    assert not (tmp_path / "sprung").exists()
    pickle.loads(trap)
    assert (tmp_path / "sprung").exists()


def test_names_in_a_saved_dataset_are_neither_run_nor_imported(tmp_path):
    """A named tuple's class is made from its stored name and fields."""
    code = f"a=open({str(tmp_path / 'sprung')!r}, 'w')"
    for name, field in [("this.s", "a"), ("Pair", code), (code, "a")]:
        pair = collections.namedtuple("Pair", "a")
        pair.__name__, pair._fields = name, (field,)
        hr.Dataset.from_tensors(pair(1)).save(tmp_path)
        with pytest.raises(ValueError, match="identifiers"):
            list(hr.Dataset.load(tmp_path))
    assert "this" not in sys.modules
    assert not (tmp_path / "sprung").exists()


def test_a_preview_shows_urls_without_credentials(shown):
    urls = [f"https://me:{SECRET}@127.0.0.1/a.png", f"http://127.0.0.1/b.png?token={SECRET}"]
    columns = {"text": urls, "raw": [url.encode() for url in urls], "path": list(map(Path, urls))}
    dataset = hr.Dataset.from_tensor_slices(columns)
    for previewed in (dataset, dataset.batch(2).batch(1)):
        preview = previewed.preview()
        shown += [str(preview), preview.to_html()]
        assert "127.0.0.1/a.png" in shown[-1] and "127.0.0.1/b.png" in shown[-1]
