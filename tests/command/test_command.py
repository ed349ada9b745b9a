import contextlib
import functools
import gzip
import io
import json
import os
import pty
import signal
import socket
import subprocess
import sys
import tarfile
import types

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import headrace as hr
from headrace.__main__ import main

COMMAND = [sys.executable, "-m", "headrace"]
HOSTILE = "a\"\\'); raise SystemExit #\x1b[2J\x9b\u202e{x}"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capfd):
    def run(*arguments, code=0):
        found = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert found == code, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return run


def png(shade=0):
    file = io.BytesIO()
    noise = np.random.default_rng(shade).integers(0, 256, (8, 6, 3), np.uint8)
    Image.fromarray(noise).save(file, "PNG")
    return file.getvalue()


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, contents in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(contents)
            tar.addfile(info, io.BytesIO(contents))


def write_records(path, records, **options):
    with hr.io.TFRecordWriter(path, **options) as writer:
        for record in records:
            writer.write(record)


def write_photos(folder):
    for shade, name in enumerate(["cat/a.png", "cat/b.PNG", "dog/c.png"]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(png(shade))


def save_npy(path):
    with open(path, "wb") as file:
        np.save(file, np.eye(2))


def examples(pattern):
    parsed = hr.TFRecordDataset(pattern).map(hr.io.parse_single_example)
    return [{name: values.tolist() for name, values in example.items()} for example in parsed]


EXAMPLES = [{"id": n, "image": png(), "box": [1.0, 2.0], "tokens": [7] * n} for n in range(3)]
WRITERS = {
    "tfrecord": (3, lambda path: write_records(path, EXAMPLES, compression_type="GZIP")),
    "csv": (2, lambda path: path.write_text("a;b\n1;x\n2;y\n")),
    "json_lines": (2, lambda path: path.write_bytes(gzip.compress(b'{"a": [1]}\n{"a": []}'))),
    "parquet": (2, lambda path: pq.write_table(pa.table({"a": [1, None]}), path)),
    "webdataset": (1, lambda path: write_tar(path, {"a.png": png(), "a.cls": b"1"})),
    "text": (3, lambda path: path.write_text("Call me, then\nwait.\nGo home.\n")),
    "image_folder": (3, write_photos),
    "images": (1, lambda path: path.write_bytes(png())),
    "npy": (1, save_npy),
    "idx": (1, lambda path: path.write_bytes(gzip.compress(b"\0\0\x08\x01\0\0\0\x02ab"))),
}


def dataset_from(code):
    exec(code, names := {})
    return names["ds"]


@pytest.mark.parametrize("format", WRITERS)
def test_each_format_is_known_by_its_contents_and_its_code_runs(run, here, format):
    count, write = WRITERS[format]
    write(here / HOSTILE.replace("{x}", ""))
    path = HOSTILE.replace("{x}", "")
    report = run("inspect", path, "--json")
    assert (report["format"], report["records"], report["bad"]) == (format, count, 0)
    assert len(list(dataset_from(report["code"]))) == count
    reader = functools.reduce(getattr, report["reader"].split("."), hr)
    assert len(list(reader(**report["arguments"]))) == count
    assert run("verify", path, "--json")["records"] == count
    assert run("convert", path, "-o", "out", "--json")["records"] == len(examples("out")) == count


def test_inspect_describes_examples(run):
    write_records("data", EXAMPLES)
    text = run("inspect", "data")
    assert "tfrecord of Examples" in text
    assert "<PNG of shape (8, 6, 3)" in text
    code = "\n".join(line[2:] for line in text.split("\nPython\n")[1].splitlines())
    last = list(dataset_from(code))[-1]
    assert (last["id"], last["image"]) == (2, png())
    assert (last["box"].tolist(), last["tokens"].tolist()) == ([1, 2], [7, 7])


def test_text_from_files_stays_text(run, here):
    write_records("data", [{HOSTILE: HOSTILE}])
    (here / "bad.jsonl").write_text(json.dumps({HOSTILE: 1}) + "\n" + HOSTILE)
    text = (
        run("inspect", "data") + run("verify", "bad.jsonl", code=1) + run("index", HOSTILE, code=3)
    )
    assert text.replace("\n", "").isprintable()
    assert list(dataset_from(run("inspect", "data", "--json")["code"])) == [
        {HOSTILE: HOSTILE.encode()}
    ]


def test_the_readers_arguments_reach_it_and_the_code(run, here):
    (here / "t.csv").write_text("Title\nzip;price;n\n12;1,5;\n")
    assert "--arg" in run("inspect", "t.csv", code=1)
    options = [
        "-a",
        "skip_rows=1",
        "-a",
        "decimal=,",
        "--type",
        "zip=str",
        "--type",
        "n=int8",
        "--default",
        "n=-1",
    ]
    report = run("inspect", "t.csv", "--json", *options)
    for dataset in [dataset_from(report["code"]), hr.CsvDataset(**report["arguments"])]:
        (row,) = dataset
        assert (row, row["n"].dtype) == ({"zip": "12", "price": 1.5, "n": -1}, "int8")


def test_a_folder_of_shards_is_read_without_its_other_files(run, here):
    write_records("set/train.tfrecord", EXAMPLES, num_shards=2)
    for name in ["README.md", "_SUCCESS", "a.json", "b.json", "c.json"]:
        (here / "set" / name).write_text("{}")
    report = run("inspect", "set", "--json")
    assert (report["files"], report["records"]) == (2, 3)


def test_verify_lists_every_bad_record_and_image(run, here):
    write_photos(here / "photos")
    (here / "photos/cat/cut.png").write_bytes(png()[:-40])
    (here / "photos/dog/page.jpg").write_text("<html>")
    report = run("verify", "photos", "--json", code=1)
    assert (report["records"], report["images"]) == (5, 3)
    assert [bad["file"] for bad in report["problems"]] == [
        "photos/cat/cut.png",
        "photos/dog/page.jpg",
    ]

    write_records("data", [EXAMPLES[0], {"image": png()[:-40]}, *EXAMPLES])
    (here / "data").write_bytes((here / "data").read_bytes()[:-3])
    problems = run("verify", "data", "--json", code=1)["problems"]
    assert [(bad["place"], bad["hides_more"]) for bad in problems] == [
        ("record 1", False),
        ("record 4", True),
    ]

    write_tar("s.tar", {"a.jpg": b"<html>", "b.png": png()})
    assert 's.tar, record 0: the image in "jpg"' in run("verify", "s.tar", code=1)

    (here / "t.csv").write_text("a,b\n1,2\n3\n4,5\n6,\n")
    problems = run("verify", "t.csv", "--json", code=1)["problems"]
    assert [bad["place"] for bad in problems] == ["line 3", "line 5"]


def test_index_prepares_what_the_reader_then_uses(run, here):
    write_records("data", EXAMPLES, num_shards=2)
    report = run("index", "data-*", "-o", "indexes", "--json")
    assert [file["records"] for file in report["files"]] == [2, 1]
    written = {path: path.stat().st_mtime_ns for path in (here / "indexes").iterdir()}
    assert len(hr.TFRecordDataset("data-*", index="indexes")) == 3
    assert {path: path.stat().st_mtime_ns for path in (here / "indexes").iterdir()} == written
    assert len(written) == 2
    (here / "cut").write_bytes((here / "data-00000-of-00002").read_bytes()[:-1])
    assert run("index", "cut", "--json", code=1)["records"] == 1
    write_records("packed", EXAMPLES, compression_type="GZIP")
    assert "compressed" in run("index", "packed", code=2)


def test_convert_writes_an_image_folder_as_shards(run, here):
    write_photos(here / "photos")
    run("convert", "photos", "-o", "out/train", "--shards", 2, "--shuffle", 1)
    assert sorted(os.listdir("out")) == ["train-00000-of-00002", "train-00001-of-00002"]
    last = max(examples("out/train-*"), key=lambda example: example["path"])
    assert last == {"image": [png(2)], "label": [1], "class_name": [b"dog"], "path": [b"dog/c.png"]}
    assert "--overwrite" in run("convert", "photos", "-o", "out/train", "--shards", 2, code=2)
    run("convert", "photos", "-o", "out/train", "--shards", 2, "--overwrite")
    assert "left among" in run("convert", "photos", "-o", "out/train", "--overwrite", code=2)


def test_convert_embeds_a_manifests_files_or_leaves_nothing(run, here):
    write_photos(here / "set")
    (here / "set/list.csv").write_text("file,score\ncat/a.png,0.1\ncat/gone.png,2\n")
    arguments = ["convert", "set/list.csv", "-o", "out/data", "--embed", "file"]
    assert "gone.png" in run(*arguments, "--shards", 2, code=3)
    assert not list(here.glob("out/*"))
    assert run(*arguments, "--skip-bad", "--json")["skipped"] == 1
    (example,) = examples("out/data")
    assert example == {"file": [b"cat/a.png"], "file_bytes": [png()], "score": [np.float32(0.1)]}


def test_convert_keeps_structure_and_rounds_only_on_request(run, here):
    row = {"m": [[1, 2], [3, 4]], "r": [[1], [2, 3]], "o": [{"k": "a"}, {"k": "b"}], "t": 1e9 + 0.5}
    (here / "rows.jsonl").write_text(json.dumps(row))
    assert "--float64" in run("convert", "rows.jsonl", "-o", "out", code=1)
    run("convert", "rows.jsonl", "-o", "out", "--float64", "keep")
    (example,) = examples("out")
    assert hr.io.parse_tensor(example.pop("t")[0], np.float64) == row["t"]
    assert example == {
        "m": [1, 2, 3, 4],
        "m/shape": [2, 2],
        "r": [1, 2, 3],
        "r/lengths": [1, 2],
        "o/k": [b"a", b"b"],
    }
    run("convert", "rows.jsonl", "-o", "out", "--float64", "round", "--overwrite")
    assert examples("out")[0]["t"] == [1e9]


def test_convert_gives_each_row_of_a_table_its_own_cells_and_errors(run, here):
    table = {
        "n": [None if n % 7 == 0 else n - 50 for n in range(3000)],
        "x": [n / 8 for n in range(3000)],
        "text": ["ab" * (n % 100) for n in range(3000)],
        "ids": [list(range(n % 4)) for n in range(3000)],
    }
    table["x"][2000] = 1e9 + 0.5
    pq.write_table(pa.table(table), here / "t.parquet")
    assert "record 2000" in run("convert", "t.parquet", "-o", "out", code=1)
    run("convert", "t.parquet", "-o", "out", "--skip-bad")
    expected = [
        {"x": [x], "text": [text.encode()], "ids": ids} | ({} if n is None else {"n": [n]})
        for n, x, text, ids in zip(*table.values(), strict=True)
    ]
    assert examples("out") == expected[:2000] + expected[2001:]
    run("convert", "t.parquet", "-o", "kept", "--float64", "keep")
    assert hr.io.parse_tensor(examples("kept")[2000]["x"][0], np.float64) == 1e9 + 0.5


def test_failures_have_their_own_exit_codes(run, here):
    (here / "noise").write_bytes(b"\x01\0\x02" * 50)
    assert run("inspect", "missing", "--json", code=3)["error"]["kind"] == "notfound"
    assert "--format" in run("inspect", "noise", code=1)
    assert "Usage" in run("inspect", code=2)
    assert "view" in run("--help")


def test_view_goes_to_python(monkeypatch):
    monkeypatch.setitem(sys.modules, "headrace._view", types.SimpleNamespace(main=len))
    assert main(["view", "a", "b", "c"]) == 3


def test_a_closed_pipe_ends_it_quietly(here):
    (here / "t.csv").write_text("a,b\n" + "1\n" * 5000)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "verify", "t.csv"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing(here):
    terminal, theirs = pty.openpty()
    # The server never answers, so the command is still at work when it is interrupted.
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        contextlib.closing(open(terminal, "rb", 0)) as screen,
    ):
        (here / "list.csv").write_text(f"url,n\nhttp://127.0.0.1:{server.getsockname()[1]}/a,1\n")
        arguments = ["convert", "list.csv", "-o", "out/data", "--embed", "url", "--shards", "2"]
        process = subprocess.Popen(
            [*COMMAND, *arguments], stderr=theirs, env=os.environ | {"TERM": "xterm"}
        )
        os.close(theirs)
        shown = b""
        while b"records" not in shown:
            shown += screen.read(1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
    assert not list(here.glob("out/*"))
