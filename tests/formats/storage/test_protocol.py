"""Redirects, throttling, TLS, lengths, listings and uploads, against servers on loopback."""

# ruff: noqa: F811

import contextlib
import email.utils
import gzip
import io
import itertools
import os
import random
import ssl
import subprocess
import time
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from servers import free_port, other_web, running, serving, web  # noqa: F401


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def redirect_to(target):
    """Each redirect has a new signature, and only the latest is good."""
    signatures = [0]

    def sign(request):
        signatures.append(len(signatures))
        return 302, {"Location": f"{target.url}{request.path}?signature={signatures[-1]}"}, b""

    def check(request):
        is_good = int(request.query["signature"]) >= target.oldest
        return None if is_good else (403, {}, b"")

    target.oldest, target.route = 0, check
    return sign, signatures


def test_small_row_groups_behind_a_redirect_cost_few_requests(web, other_web):
    table = pa.table({"a": range(50_000), "b": range(50_000)})
    other_web.files["/t"] = parquet(table, row_group_size=50)
    web.route, _ = redirect_to(other_web)
    url = web.url.replace("//", "//me:secret@") + "/t"
    (batch,) = hr.ParquetDataset(url).batch(50_000)
    assert batch["b"].tolist() == list(range(50_000))
    assert len(web.seen) == 1
    assert len(other_web.seen) < 20
    assert not any(request.headers["Authorization"] for request in other_web.seen)


def test_an_expired_redirect_is_asked_for_again(web, other_web):
    other_web.files["/a"] = data = random.Random(0).randbytes(8 * 200_000)
    web.route, signatures = redirect_to(other_web)
    records = hr.FixedLengthRecordDataset(f"{web.url}/a", 200_000)
    for i in range(8):
        if i == 4:
            other_web.oldest = len(signatures)
        assert records[i] == data[i * 200_000 :][:200_000]
    assert len(web.seen) == 2


def test_redirects_in_a_circle_are_an_error(web):
    web.route = lambda request: (302, {"Location": "/a"}, b"")
    with pytest.raises(hr.StorageError, match="lead nowhere"):
        hr.io.read_file(f"{web.url}/a")


PAUSES = {
    "seconds": lambda: {"Retry-After": 1},
    "date": lambda: {"Retry-After": email.utils.formatdate(time.time() + 2, usegmt=True)},
    "hub": lambda: {"RateLimit": '"resolvers";r=0;t=1'},
}


@pytest.mark.parametrize(("scheme", "form"), [("http", "date"), ("s3", "seconds"), ("gs", "hub")])
def test_a_pause_that_the_server_asks_for_is_kept(web, monkeypatch, scheme, form):
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.8")
    web.files["/b/a"], times = b"contents", []

    def throttle(_):
        times.append(time.monotonic())
        return (429, PAUSES[form](), b"") if len(times) == 1 else None

    web.route = throttle
    url = f"{web.url}/b/a" if scheme == "http" else f"{scheme}://b/a"
    assert hr.io.read_file(url) == b"contents"
    assert len(times) == 2
    assert times[1] - times[0] >= 1


def test_a_pause_that_is_too_long_is_an_error_at_once(web):
    web.route = lambda _: (503, {"Retry-After": 86400}, b"")
    with pytest.raises(hr.StorageError, match="wait 86400 s") as raised:
        hr.io.read_file("s3://b/a")
    assert raised.value.is_outage
    assert len(web.seen) == 1


@pytest.mark.parametrize("scheme", ["http", "s3"])
@pytest.mark.parametrize("framing", ["chunked", "length"])
@pytest.mark.parametrize("excess", [-3, 3])
def test_a_body_of_another_length_than_stated(web, monkeypatch, scheme, framing, excess):
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.3")
    body = b"a\n" * 20 + b"b" * (10 + excess)
    headers = {"Content-Range": "bytes 0-49/50"}
    if framing == "chunked":
        headers["Transfer-Encoding"] = "chunked"
        body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    web.files["/b/a"] = bytes(50)
    web.route = lambda request: request.command == "GET" and (206, headers, body)
    url = f"{web.url}/b/a" if scheme == "http" else "s3://b/a"
    for read in [hr.io.read_file, lambda url: list(hr.TextLineDataset(url).ignore_errors())]:
        with pytest.raises(hr.StorageError, match="than it stated"):
            read(url)


def test_a_server_may_send_shorter_ranges_if_it_says_so(web):
    data = random.Random(0).randbytes(1000)

    def capped(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:].split("-")[0])
        part = data[start : start + 300]
        return 206, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/1000"}, part

    web.route = capped
    assert hr.io.read_file(f"{web.url}/a") == data


def test_an_object_that_googles_store_keeps_zipped(web):
    lines = [random.Random(i).randbytes(50).hex().encode() for i in range(3000)]
    contents = {"/b/a": b"\n".join(lines), "/b/t": parquet(pa.table({"a": [1]}))}
    stored = {path: gzip.compress(data) for path, data in contents.items()}

    def transcode(request):
        if request.headers["Accept-Encoding"] != "gzip":
            return 200, {}, contents[request.path]
        data = stored[request.path]
        start, end = map(
            int, request.headers.get("Range", f"bytes=0-{len(data) - 1}")[6:].split("-")
        )
        span = {"Content-Range": f"bytes {start}-{end}/{len(data)}"}
        return 206, span | {"Content-Encoding": "gzip"}, data[start : end + 1]

    web.route = transcode
    assert hr.io.read_file("gs://b/a") == contents["/b/a"]
    for stated in [None, "", "GZIP"]:
        assert list(hr.TextLineDataset("gs://b/a", stated)) == lines
    with pytest.raises(hr.PipelineError, match="Content-Encoding"):
        list(hr.ParquetDataset("gs://b/t"))


def s3_listing(web, page_size):
    def listing(request):
        if "list-type" not in request.query:
            return None
        prefix = "/b/" + request.query.get("prefix", "")
        rests = [key.removeprefix(prefix) for key in web.files if key.startswith(prefix)]
        keys = sorted({prefix[3:] + "".join(rest.partition("/")[:2]) for rest in rests})
        start = int(request.query.get("continuation-token", "0+/=")[:-3])
        parts = []
        for key in keys[start : start + page_size]:
            if key.endswith("/") and key != prefix[3:]:
                parts.append(f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>")
            else:
                size = len(web.files[f"/b/{key}"])
                parts.append(f"<Contents><Key>{escape(key)}</Key><Size>{size}</Size></Contents>")
        if start + page_size < len(keys):
            parts.append(f"<NextContinuationToken>{start + page_size}+/=</NextContinuationToken>")
        return 200, {}, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode()

    return listing


@pytest.mark.parametrize("scheme", ["s3", "gs"])
@pytest.mark.parametrize("page_size", [1, 3, 100])
def test_every_key_is_listed_and_read(web, scheme, page_size):
    keys = ["d//x", "d///y", "/z", "d/a", "d/b/c", "d/c", "d/e/f", "d/g\th", "d/ i ", "d/j&<k>"]
    web.files |= {f"/b/{key}": key.encode() for key in keys} | {"/b/d/": b"", "/b/d/./x": b""}
    web.route = s3_listing(web, page_size)
    paths = hr.Dataset.list_files(f"{scheme}://b/**")
    assert list(paths) == [f"{scheme}://b/{key}" for key in sorted(keys)]
    assert list(paths.map(hr.io.read_file)) == [key.encode() for key in sorted(keys)]
    assert list(hr.Dataset.list_files(f"{scheme}://b/d//*")) == [f"{scheme}://b/d//x"]


@pytest.mark.parametrize(
    "rest", ["<IsTruncated>true</IsTruncated>", "<NextContinuationToken>a</NextContinuationToken>"]
)
def test_a_listing_that_cannot_be_finished_is_an_error(web, rest):
    page = f"<ListBucketResult><Contents><Key>a</Key><Size>1</Size></Contents>{rest}"
    web.route = lambda _: (200, {}, f"{page}</ListBucketResult>".encode())
    with pytest.raises(hr.StorageError, match="listing"):
        hr.Dataset.list_files("s3://b/*")


def test_parts_of_an_upload_have_one_size_and_outlast_throttling(web, monkeypatch):
    monkeypatch.setenv("HEADRACE_STORAGE_PART_MIB", "5")
    sizes, turns = {}, itertools.count()

    def store(request):
        if next(turns) == 0:
            return 429, {"Retry-After": 0.1}, b""
        if request.command == "PUT":
            sizes[int(request.query["partNumber"])] = len(request.body)
        return 200, {"ETag": '"1"'}, b'<Result><UploadId>1</UploadId><ETag>"1"</ETag></Result>'

    web.route = store
    with hr.io.TFRecordWriter("s3://b/a") as writer:
        for size in [1, 11 << 20, 77, 5 << 20]:
            writer.write(bytes(size))
    assert sizes == {1: 5 << 20, 2: 5 << 20, 3: 5 << 20, 4: (1 << 20) + 78 + 4 * 16}


def test_tls_trusts_only_the_authorities_that_are_named(web, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext "
    options += "subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(["openssl", *options.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with serving(context) as secure:
        secure.files["/b/a"] = b"contents"
        monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url)
        for url, variable in [
            ("s3://b/a", "AWS_CA_BUNDLE"),
            (f"{secure.url}/b/a", "SSL_CERT_FILE"),
        ]:
            with pytest.raises(hr.StorageError, match="certificate"):
                hr.io.read_file(url)
            monkeypatch.setenv(variable, str(certificate))
            assert hr.io.read_file(url) == b"contents"


def test_connections_are_kept_to_only_a_few_hosts(web):
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(serving()) for _ in range(10)]
        for host in hosts:
            host.files["/a"] = b"a"
            hr.io.read_file(f"{host.url}/a")
        assert [host.seen[0].headers["Connection"] for host in hosts] == [None] * 6 + ["close"] * 4


def test_webdav_lists_and_stores(web, tmp_path):
    (tmp_path / "served").mkdir()
    port = free_port()
    arguments = ["serve", "webdav", tmp_path / "served", f"--addr=127.0.0.1:{port}", "--config="]
    with running("rclone", [*arguments, "--user=me", "--pass=word", "-q"], port) as url:
        url = url.replace("//", "//me:word@")
        with hr.io.TFRecordWriter(f"{url}/d/train", num_shards=2) as writer:
            writer.write(b"a")
            writer.write(b"b")
        assert len(os.listdir(tmp_path / "served/d")) == 2
        assert list(hr.TFRecordDataset(f"{url}/*/train*")) == [b"a", b"b"]
