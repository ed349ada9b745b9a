"""`hf://`, against a stand-in for the Hub on loopback, and one small model on the Hub itself."""

# ruff: noqa: F811

import hashlib
import json
import os
import re
from urllib.parse import unquote, urlsplit

import pytest

import headrace as hr
from servers import other_web, web  # noqa: F401

FILES = {"README.md": b"read me", **{f"data/part {i}.txt": b"%d\n" % i * 9 for i in range(5)}}


@pytest.fixture
def hub(web, other_web):
    """Lists two entries a page, and redirects each file to a second host with tags of its own."""
    web.repository, web.contents = "datasets/me/set@main", dict(FILES)

    def answer(request):
        path = urlsplit(request.path).path
        api, name, revision, key = re.fullmatch(
            r"(/api)?/(?:models/)?(.+)/(?:tree|resolve)/([^/]+)/?(.*)", path
        ).groups()
        key, tags = (
            unquote(key),
            {k: hashlib.sha256(v).hexdigest() for k, v in web.contents.items()},
        )
        if f"{name}@{unquote(revision)}" != web.repository:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if not api:
            other_web.files = {f"/{tags[k]}": v for k, v in web.contents.items()}
            link = {"Location": f"{other_web.url}/{tags.get(key)}", "X-Linked-ETag": tags.get(key)}
            return (302, link, b"") if key in tags else (404, {}, b"")
        items = [] if key else [{"type": "directory", "path": "data", "oid": "0", "size": 0}]
        for k, v in web.contents.items():
            if os.path.dirname(k) == key:
                sizes = {"oid": "pointer", "size": len(v), "lfs": {"oid": tags[k]}}
                items.append({"type": "file", "path": k} | sizes)
        at = int(request.query.get("cursor", 0))
        link = {"Link": f'<{web.url}{path}?cursor={at + 2}>; rel="next"'}
        return 200, link if at + 2 < len(items) else {}, json.dumps(items[at : at + 2]).encode()

    web.route = answer
    return web


@pytest.mark.parametrize(
    ("root", "repository"),
    [
        ("datasets/me/set", "datasets/me/set@main"),
        ("me/model@v2", "me/model@v2"),
        ("datasets/me/set@refs/convert/parquet", "datasets/me/set@refs/convert/parquet"),
        ("datasets/me/set@~parquet", "datasets/me/set@refs/convert/parquet"),
        ("datasets/me/set@fix%2Fa", "datasets/me/set@fix/a"),
    ],
)
def test_listing_and_reading(hub, root, repository):
    hub.repository = repository
    paths = hr.Dataset.list_files(f"hf://{root}/**")
    assert list(paths) == [f"hf://{root}/{name}" for name in FILES]
    assert list(paths.map(hr.io.read_file)) == list(FILES.values())
    expected = [b"%d" % (i // 9) for i in range(45)]
    assert list(hr.TextLineDataset(f"hf://{root}/data/*.txt")) == expected
    assert hr.TextLineDataset(f"hf://{root}/data/part 3.txt", index=True)[8] == b"3"


def test_the_token_goes_only_to_the_hub(hub, other_web, tmp_path):
    (tmp_path / "token").write_text("hf_secret\n")
    hr.io.read_file("hf://datasets/me/set/README.md")
    assert hub.seen[0].headers["Authorization"] == "Bearer hf_secret"
    assert other_web.seen[0].headers["Authorization"] is None


def test_a_commit_after_the_listing_is_noticed(hub):
    lines = hr.TextLineDataset("hf://datasets/me/set/data/*", index=False)
    hub.contents["data/part 2.txt"] = b"x\n" * 9
    with pytest.raises(hr.StorageError, match="has changed"):
        list(lines)


def test_mistakes(hub):
    for path in ["hf://model", "hf://datasets/set/*.txt", "hf://me/../a", "hf://me/set@/a"]:
        with pytest.raises(hr.PipelineError, match="OWNER/NAME"):
            hr.Dataset.list_files(path)
    with pytest.raises(hr.PermissionDeniedError, match="RepoNotFound"):
        hr.Dataset.list_files("hf://datasets/me/private/*")
    with pytest.raises(hr.NotFoundError):
        hr.io.read_file("hf://datasets/me/set/none")
    with pytest.raises(hr.PipelineError, match="only be read"):
        hr.io.TFRecordWriter("hf://datasets/me/set/a").close()


@pytest.mark.framework
def test_a_model_on_the_hub_itself(tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    download = pytest.importorskip("huggingface_hub").hf_hub_download
    try:
        vocabulary = download(name, "vocab.txt", cache_dir=tmp_path)
    except OSError:
        pytest.skip("the Hub cannot be reached")
    assert list(hr.TextLineDataset(f"hf://{name}/voc*.txt")) == list(hr.TextLineDataset(vocabulary))
    assert f"hf://{name}/1_Pooling/config.json" in hr.Dataset.list_files(f"hf://{name}/1_*/*")
    weights = hr.FixedLengthRecordDataset(f"hf://{name}@main/*.safetensors", 8)
    assert weights[1].startswith(b'{"')
