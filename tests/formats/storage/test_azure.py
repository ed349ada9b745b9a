"""`az://`, against Azurite on loopback."""

# ruff: noqa: F811

import base64
import email.utils
import hmac
import itertools
import os
import urllib.parse
import urllib.request

import pytest

import headrace as hr
from servers import free_port, point_at, running, web  # noqa: F401

KEY = base64.b64encode(b"test-key").decode()
NUMBERS = itertools.count()


def sign(*lines):
    return base64.b64encode(hmac.digest(b"test-key", "\n".join(lines).encode(), "sha256")).decode()


def shared_access():
    fields = {"sp": "rwlc", "ss": "b", "srt": "sco", "se": "2999-01-01", "sv": "2019-12-12"}
    signature = sign("test", "rwlc", "b", "sco", "", "2999-01-01", "", "", "2019-12-12", "")
    return urllib.parse.urlencode(fields | {"sig": signature})


def put(url, headers, body=b""):
    headers |= {"x-ms-date": email.utils.formatdate(usegmt=True)}
    url += ("&" if "?" in url else "?") + shared_access()
    urllib.request.urlopen(urllib.request.Request(url, body, headers, method="PUT")).close()


@pytest.fixture(scope="module")
def azurite():
    port, env = free_port(), os.environ | {"AZURITE_ACCOUNTS": f"test:{KEY}"}
    options = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    address = ["--blobHost", "127.0.0.1", "--blobPort", str(port)]
    with running("azurite-blob", [*options, *address], port, env) as url:
        yield f"{url}/test"


@pytest.fixture
def container(azurite, monkeypatch, tmp_path):
    point_at(monkeypatch, tmp_path, azurite)
    name = f"container-{next(NUMBERS)}"
    put(f"{azurite}/{name}?restype=container", {})
    return name


@pytest.mark.parametrize("form", ["connection string", "key", "signature"])
def test_writing_listing_and_reading(azurite, container, monkeypatch, form):
    variables = {
        "connection string": {
            "CONNECTION_STRING": f"AccountName=test;AccountKey={KEY};BlobEndpoint={azurite};"
        },
        "key": {"ACCOUNT": "test", "KEY": KEY},
        "signature": {"SAS_TOKEN": shared_access()},
    }
    for name, value in variables[form].items():
        monkeypatch.setenv(f"AZURE_STORAGE_{name}", value)
    root, records = f"az://{container}", [bytes([i]) * 1_000_000 for i in range(10)]
    for path, shards in [("a b/é#%", 2), ("large", None)]:
        with hr.io.TFRecordWriter(f"{root}/{path}", num_shards=shards) as writer:
            for record in records:
                writer.write(record)
    assert len(hr.Dataset.list_files(f"{root}/**")) == 3
    assert list(hr.TFRecordDataset(f"{root}/large")) == records
    assert sorted(hr.TFRecordDataset(f"{root}/*/é*", index=f"{root}/index").shuffle()) == records
    with pytest.raises(hr.NotFoundError):
        hr.io.read_file(f"{root}/none")


def test_a_wrong_key_and_no_account(container, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT", "test")
    monkeypatch.setenv("AZURE_STORAGE_KEY", base64.b64encode(b"wrong").decode())
    with pytest.raises(hr.PermissionDeniedError):
        hr.Dataset.list_files(f"az://{container}/*")
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT")
    monkeypatch.delenv("AZURE_STORAGE_ENDPOINT")
    with pytest.raises(hr.PipelineError, match="AZURE_STORAGE_ACCOUNT"):
        hr.Dataset.list_files(f"az://{container}/*")


def test_a_listing_of_several_pages(web):
    def blob(name, kind):
        size = f"<Content-Length>1</Content-Length><ResourceType>{kind}</ResourceType>"
        return f"<Blob><Name>{name}</Name><Properties>{size}</Properties></Blob>"

    folder = "<BlobPrefix><Name>b/</Name></BlobPrefix>"
    pages = {
        ("", ""): (blob("a", "file") + folder + blob("b", "directory"), "2"),
        ("", "2"): ("", "3"),
        ("", "3"): (blob("c", "file"), ""),
        ("b/", ""): (blob("b/d", "file"), ""),
    }

    def listing(request):
        blobs, marker = pages[request.query.get("prefix", ""), request.query.get("marker", "")]
        page = f"\ufeff<Results><Blobs>{blobs}</Blobs><NextMarker>{marker}</NextMarker></Results>"
        return 200, {}, page.encode()

    web.route = listing
    assert list(hr.Dataset.list_files("az://b/**")) == ["az://b/a", "az://b/b/d", "az://b/c"]
