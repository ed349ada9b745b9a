"""The benchmark's checks, limits and arithmetic. No loader is timed here."""

import os
import subprocess
import sys
import time
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
from PIL import Image

from benchmarks import inputs, measure, results, sandbox, table
from benchmarks import workloads as w
from benchmarks.checks import WrongOutput, check
from benchmarks.loaders.by_hand import batches_for
from benchmarks.results import Run, Standings
from places import ROOT


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Small inputs for each workload, and a right batch of them."""
    rng = np.random.default_rng(0)
    sources = [tmp_path_factory.mktemp("source") / "photo.jpg" for _ in range(16)]
    for path in sources:
        blobs = rng.integers(0, 190, 3) + rng.integers(0, 64, (12, 16, 3))
        Image.fromarray(blobs.astype(np.uint8)).resize((400, 300)).save(path)
    images = rng.integers(0, 256, (256, 28, 28, 1), np.uint8)
    images[:, 0, 0] = 0
    labels = rng.integers(0, 10, 256)
    builders = {
        "photos": lambda out: inputs._lay_out_classes(out, sources, files=64),
        "pairs": lambda out: inputs._build_pairs(out, sources, count=16),
        "floats": lambda out: inputs._build_floats(out, per_shard=2),
        "rows": lambda out: inputs._build_rows(out, per_shard=16),
        "arrays": lambda out: inputs.save_arrays(out, images, labels),
        "python": lambda out: inputs.save_arrays(out, images, labels),
    }
    made = {}
    for name, build in builders.items():
        workload = w.Workload(name, 2 if name == "floats" else 16, 2, "")
        job = w.Job(workload, tmp_path_factory.mktemp(name))
        build(job.folder)
        made[name] = job, batches_for(job, "pillow").make(0)
    return made


def test_right_batches_pass(made):
    for job, batch in made.values():
        check(job, batch)


def frozen_noise(images, labels):
    return images - images.min(axis=(1, 2, 3), keepdims=True) + np.float32(2**-8), labels


@pytest.mark.parametrize(
    ("workload", "spoil", "complaint"),
    [
        ("photos", lambda b: (b[0].astype(np.float16), b[1]), "expected float32"),
        ("photos", lambda b: (b[0][:, ::2, ::2], b[1]), "expected float32"),
        ("photos", lambda b: (b[0] * 255, b[1]), "not normalised"),
        ("photos", lambda b: ((b[0] * w.STD + w.MEAN).astype(np.float32), b[1]), "colours"),
        ("photos", lambda b: (b[0], np.roll(b[1], 1)), "colours"),
        ("photos", lambda b: (b[0][b[1].argsort()], np.sort(b[1])), "not shuffled"),
        ("photos", lambda b: tuple(part[[*range(8)] * 2] for part in b), "repeat"),
        ("pairs", lambda b: (b[0], b[1][::-1]), "mispaired"),
        ("pairs", lambda b: (b[0][..., ::-1], b[1][..., ::-1]), "not in the inputs"),
        ("pairs", lambda b: (b[0], b[1] * 255), "0..1"),
        ("floats", lambda b: (b[0][::-1], b[1]), "mispaired"),
        ("floats", lambda b: (b[0], (b[1][0], b[1][1] * 2)), "one-hot"),
        ("rows", lambda b: {k: v for k, v in b.items() if k != "c3"}, "columns"),
        ("rows", lambda b: {**b, "c25": b["c25"] + 1}, "not in the inputs"),
        ("rows", lambda b: {**b, "c0": b["c0"].astype(np.int32)}, "expected int64"),
        ("arrays", lambda b: (np.roll(b[0], 1, axis=1), b[1]), "padding"),
        ("arrays", lambda b: (b[0], np.roll(b[1], 1, axis=1)), "mispaired"),
        ("arrays", lambda b: (b[0][[0] * 16], b[1][[0] * 16]), "repeats"),
        ("python", lambda b: frozen_noise(*b), "for each element"),
    ],
)
def test_wrong_batches_fail(made, workload, spoil, complaint):
    job, batch = made[workload]
    with pytest.raises(WrongOutput, match=complaint):
        check(job, spoil(batch))


def test_an_unshuffled_batch_fails(made):
    job, _ = made["python"]
    noisy = np.array([w.add_noise(image, 0)[0] for image in job.array("images")[:16]])
    with pytest.raises(WrongOutput, match="not shuffled"):
        check(job, (noisy, job.array("labels")[:16]))


def test_the_peers_record_reader_verifies_checksums(tmp_path):
    from benchmarks import records

    path = tmp_path / "a.tfrecord"
    records.write(path, [{"x": [1.0, 2.0]}])
    path.write_bytes(path.read_bytes().replace(b"x", b"y"))
    with pytest.raises(ValueError, match="checksum"):
        list(records.read(str(path), records.read_index(str(path))))


def test_a_folder_without_photos_is_refused(tmp_path):
    with pytest.raises(inputs.InputError, match="--photos"):
        inputs.prepare("photos", tmp_path, cache=tmp_path / "cache")


def test_the_rate_is_right_when_batches_come_in_bursts(monkeypatch):
    clock = [0.0]

    def two_a_second():
        while True:
            clock[0] += 1
            yield from [np.zeros(50)] * 2

    monkeypatch.setattr(measure, "CORES", 2)
    monkeypatch.setattr(measure.time, "perf_counter", lambda: clock[0])
    assert measure.consume(two_a_second(), 5, 8) == pytest.approx(100)


RUNS = [
    Run("photos", "torch", "workers=2", rate=9000, inputs="other photos"),
    Run("photos", "torch", "workers=0", rate=150),
    *(Run("photos", "torch", "workers=2", rate=rate, cores_busy=2) for rate in (100, 200, 125)),
    *(Run("photos", "headrace", rate=rate) for rate in (1, 300, 300, 500)),
    Run("photos", "first-epoch", rate=375),
    Run("photos", "grain", failure="an earlier failure"),
    Run("photos", "grain", rate=110),
    Run("photos", "floor", rate=1000),
    Run("photos", "dali", failure="ModuleNotFoundError: a | b"),
    Run("rows", "spdl", rate=5000),
]


def test_the_ratio_is_by_round_against_the_best_form_of_the_fastest_peer():
    standings = Standings.of("photos", RUNS)
    assert [(s.loader, s.rate) for s in standings.peers] == [("torch", 125), ("grain", 110)]
    assert standings.peers[0].cpu_per_element == 2 / 125
    assert standings.ratios() == [4, 1.5, 3]
    assert list(standings.failures) == ["dali"]


def test_the_report_gives_a_table_and_a_plot(tmp_path):
    for run in RUNS:
        results.append(tmp_path / "r.jsonl", run)
    command = [sys.executable, "-m", "benchmarks", "--report", "--results", tmp_path / "r.jsonl"]
    text = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    text = text.replace(table.TIMES, "x")
    assert "first epoch | 375 | 125 (PyTorch) | **3.00x** (3.00 to 3.00) | 1 | 3x, met |" in text
    assert "| 300 | 125 (PyTorch) | **3.00x** (1.50 to 4.00) | 3 | 4x, missed | 1,000 |" in text
    assert "| `rows`, later epochs | not measured | 5,000 (SPDL) |" in text
    assert "| DALI (CPU) | not measured |" in text
    assert r"ModuleNotFoundError: a \| b" in text
    assert ElementTree.parse(tmp_path / "r.svg").getroot().tag.endswith("svg")


def test_stored_results_are_read_and_damage_is_named(tmp_path):
    path = tmp_path / "r.jsonl"
    stored = '{"format": 1, "workload": "rows", "loader": "spdl", "rate": 5000}\n'
    path.write_text(stored)
    assert results.load(path) == [Run("rows", "spdl", rate=5000)]
    path.write_text(stored + stored[:30])
    with pytest.raises(ValueError, match=r"r\.jsonl:2"):
        results.load(path)


def run_python(code, **limits):
    return sandbox.call("subprocess:call", {"args": [sys.executable, "-c", code]}, **limits)


def test_a_grandchild_past_the_memory_limit_is_killed():
    code = "import os, time; print(os.getpid(), flush=True); x = b'x' * 10**8; time.sleep(60)"
    outcome = run_python(code, memory_limit=8 * 10**7)
    assert outcome.failure == "stopped for using over 0.08 GB"
    pid, deadline = int(outcome.output.split()[-1]), time.monotonic() + 10
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    except psutil.NoSuchProcess:
        pass


def test_hangs_crashes_and_missing_packages_become_reasons():
    assert sandbox.call("signal:pause", {}, time_limit=0.2).failure == "stopped after 0.2 s"
    assert "status 3" in sandbox.call("os:_exit", {"status": 3}).failure
    assert "No module named 'absent'" in sandbox.call("absent:run", {}).failure
    assert sandbox.call("os:getpid", {}).value != os.getpid()


def test_loaders_see_only_loopback():
    if not sandbox._isolation():
        pytest.skip("no network namespaces here")
    assert list(sandbox.call("psutil:net_if_addrs", {}).value) == ["lo"]
