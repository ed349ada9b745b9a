"""`ignore_errors` leaves out bad elements, and never what an outage kept from being read."""

# ruff: noqa: F811

import errno
import pickle
import subprocess
import sys
import urllib.request

import pytest

import headrace as hr
from servers import web  # noqa: F401


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.3")


def contents(paths, read=hr.io.read_file):
    return list(iter(hr.Dataset.from_tensor_slices(paths).map(read).ignore_errors()))


@pytest.mark.parametrize("fault", [429, 503, "headers", "silence"])
@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_failing_store_stops_the_pass(web, scheme, fault):
    web.files["/b/a"] = b"a\nb\n"
    url = f"{web.url}/b/a" if scheme == "http" else "s3://b/a"
    lines = hr.TextLineDataset(url, index=False).ignore_errors()
    web.lasting_fault = fault
    for attempt in [lambda: contents([url]), lambda: list(iter(lines))]:
        with pytest.raises(hr.StorageError) as raised:
            attempt()
        assert pickle.loads(pickle.dumps(raised.value)).is_outage


def test_a_state_after_an_outage_loses_nothing(web):
    web.files |= {f"/{i}": b"%d\n" % i for i in range(20)}
    lines = hr.TextLineDataset([f"{web.url}/{i}" for i in range(20)]).ignore_errors()
    first, found = iter(lines), []
    web.before_get = lambda: setattr(
        web, "lasting_fault", 503 if web.seen[-1].path == "/12" else web.lasting_fault
    )
    with pytest.raises(hr.StorageError):
        found.extend(first)
    web.before_get, web.lasting_fault = lambda: None, None
    second = iter(lines)
    second.load_state_dict(first.state_dict())
    assert found + list(second) == [b"%d" % i for i in range(20)]


def test_dead_links_are_skipped_and_refused_credentials_are_not(web, tmp_path):
    web.files["/b/a"] = b"a"
    bad = [f"{web.url}/none", "s3://b/none", str(tmp_path), str(tmp_path / "none")]
    assert contents([*bad, f"{web.url}/b/a"]) == [b"a"]
    web.lasting_fault = 403
    assert contents([f"{web.url}/b/a", f"{web.url}/b/a?width=3"]) == []
    for url in ["s3://b/a", f"{web.url}/b/a?X-Amz-Signature=1", web.url.replace("//", "//a:b@")]:
        with pytest.raises(hr.PermissionDeniedError):
            contents([url])


def with_urllib(url):
    with urllib.request.urlopen(url, timeout=0.2) as response:
        return response.read()


def with_requests(url):
    response = pytest.importorskip("requests").get(url, timeout=0.2)
    response.raise_for_status()
    return response.content


def with_httpx(url):
    return pytest.importorskip("httpx2").get(url, timeout=0.2).raise_for_status().content


def wrapped(url):
    try:
        return hr.io.read_file(url)
    except OSError as error:
        raise ValueError("no image") from error


@pytest.mark.parametrize("read", [with_urllib, with_requests, with_httpx, wrapped])
def test_an_outage_in_a_users_function_is_not_skipped(web, read):
    web.files["/a"] = b"contents"
    assert read(f"{web.url}/a") == b"contents"
    assert contents([f"{web.url}/none"], read) == []
    for web.lasting_fault in [429, 503, "drop", "silence"]:
        web.knows.discard("ranges")
        with pytest.raises(Exception) as raised:
            contents([f"{web.url}/a"], read)
        assert "Raised in map" in raised.value.__notes__[0]


def test_a_function_can_have_an_outage_skipped(web):
    def download(url):
        try:
            return hr.io.read_file(url)
        except hr.StorageError as error:
            error.is_outage = False
            raise

    web.lasting_fault = 503
    assert contents([f"{web.url}/a"], download) == []


@pytest.mark.parametrize("number", [errno.EMFILE, errno.ESTALE, errno.EIO, errno.ECONNRESET])
def test_a_failing_machine_is_not_skipped(number):
    def fail(path):
        raise OSError(number if path == "b" else errno.ENOENT, "failed")

    assert contents(["a"], fail) == []
    with pytest.raises(OSError, match="failed"):
        contents(["a", "b"], fail)


def under_a_limit(code, *arguments):
    head = "import resource, sys, headrace as hr\n"
    head += "resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))\n"
    return subprocess.check_output([sys.executable, "-c", head + code, *arguments], text=True)


@pytest.mark.parametrize("is_remote", [False, True])
def test_more_readers_than_descriptors(web, tmp_path, monkeypatch, is_remote):
    monkeypatch.delenv("HEADRACE_STORAGE_TIMEOUT")
    web.files["/a"] = text = (b"x" * 19_999 + b"\n") * 20
    (tmp_path / "a").write_bytes(text)
    code = """
sources = [hr.TextLineDataset(sys.argv[1], index=False) for _ in range(200)]
print(sum(len(line) + 1 for line in hr.Dataset.sample_from_datasets(sources, seed=1)))
"""
    path = f"{web.url}/a" if is_remote else tmp_path / "a"
    assert int(under_a_limit(code, path)) == 200 * len(text)


def test_having_no_descriptors_left_is_not_skipped(tmp_path):
    (tmp_path / "a").write_text("a\n")
    code = """
lines, held = hr.TextLineDataset(sys.argv[1], index=False).ignore_errors(), []
list(iter(lines))
try:
    while True:
        held.append(open(sys.argv[1]))
except OSError:
    try:
        list(iter(lines))
    except hr.StorageError as error:
        print(error)
"""
    assert "ulimit -n" in under_a_limit(code, tmp_path / "a")
