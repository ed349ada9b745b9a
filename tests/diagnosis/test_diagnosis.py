"""Statistics, verdicts and messages. Bottlenecks are planted too large for noise to hide."""

import itertools
import json
import logging
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace import Dataset
from headrace.tensorboard import log_stats


def nap(x):
    time.sleep(0.004)
    return x


def burn(x):
    total = 0
    start = time.thread_time()
    while time.thread_time() - start < 0.002:
        total += 1
    return x


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jpegs")
    for index in range(8):
        noise = np.random.default_rng(index).integers(0, 256, (600, 600, 3), np.uint8)
        Image.fromarray(noise).save(folder / f"{index}.jpg", quality=100)

    def load(path):
        return hr.image.resize(hr.image.decode_image(hr.io.read_file(path)), (32, 32))

    return Dataset.list_files(str(folder / "*.jpg")).map(load).batch(4)


def test_stats_count_elements_waiting_and_steps():
    dataset = Dataset.range(40).map(nap).batch(4)
    iterator = iter(dataset)
    assert iterator.stats()["elements"] == 0
    assert len(list(iterator)) == 10
    stats = iterator.stats()
    assert stats == dataset.stats()
    assert (stats["elements"], stats["buffered_bytes"]) == (10, 0)
    assert 0.5 < stats["wait_fraction"] <= 1
    steps = {step["step"]: step for step in stats["steps"]}
    assert [steps[name]["elements"] for name in ("range", "map(nap)", "batch")] == [40, 40, 10]
    assert steps["map(nap)"]["seconds"] >= 40 * 0.004


def test_stats_see_inside_fused_steps(jpegs):
    list(jpegs)
    parts = {part for step in jpegs.stats()["steps"] for part in step["parts"]}
    assert {"read_file", "decode", "resize", "stack"} <= parts


def test_a_waiting_function_is_told_to_use_threads():
    report = Dataset.range(10_000).map(nap, processes=0).batch(4).profile(0.3).to_dict()
    assert (report["bound"], report["bottleneck"]) == ("python", "map(nap)")
    assert {advice["change"] for advice in report["advice"]} == {"threads", "cache"}
    cache = next(advice for advice in report["advice"] if advice["change"] == "cache")
    assert cache["value"] == 10_000 * 8


@pytest.mark.skipif(hr._native.machine()[0] < 2, reason="one core gets no workers")
@pytest.mark.parametrize(("function", "change"), [(nap, "threads"), (burn, "native")])
def test_waiting_is_told_from_computing_in_worker_processes(function, change):
    dataset = Dataset.range(100_000).map(function).batch(4)
    batches = iter(dataset)
    while "worker processes" not in dataset.explain():
        next(batches)
    del batches
    changes = {advice["change"] for advice in dataset.profile(0.3).to_dict()["advice"]}
    assert changes & {"threads", "native", "processes"} == {change}


def test_a_computing_function_is_told_which_line_keeps_it_in_python():
    report = Dataset.range(10_000).map(burn).map(lambda x: x + 1).batch(4).profile(0.3).to_dict()
    assert (report["bound"], report["bottleneck"]) == ("python", "map(burn)")
    assert any(
        "test_diagnosis.py" in a["text"] for a in report["advice"] if a["change"] == "native"
    )


def test_decoding_is_named_and_a_slow_consumer_is_not_blamed_on_the_input(jpegs):
    assert jpegs.profile(0.5).to_dict()["bound"] == "decoding"
    report = Dataset.range(1000).batch(2).profile(0.3, step=0.05).to_dict()
    assert (report["bound"], report["advice"]) == ("consumer", [])


def test_a_random_step_is_never_advised_into_a_cache():
    def noisy(x):
        return nap(x) + np.random.rand()

    advice = Dataset.range(100).map(noisy).profile(0.2).to_dict()["advice"]
    assert [each["change"] for each in advice] == ["threads"]


def test_looking_changes_no_epoch_and_no_seed():
    def orders(look):
        hr.set_seed(3)
        first = Dataset.range(50).map(nap, num_parallel_calls=4).shuffle().batch(5)
        if look:
            first.profile(0.1), first.preview(), first.explain()
        second = Dataset.range(50).shuffle()
        hr.set_seed(None)
        return np.concatenate([*first, list(second)]).tolist()

    assert orders(look=True) == orders(look=False)


def test_the_trace_has_each_threads_spans_in_order(jpegs, tmp_path):
    jpegs.profile(0.2, step=0.001).save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"decode", "step"} <= {event["name"] for event in events}
    for thread in {event["tid"] for event in events}:
        spans = [(e["ts"], e["dur"]) for e in events if e["tid"] == thread and e["ph"] == "X"]
        assert all(a + length <= b + 1 for (a, length), (b, _) in itertools.pairwise(spans))


def slow_source():
    for value in range(30):
        time.sleep(0.01)
        yield value


def stuck(x):
    time.sleep(0.4)
    return x


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (Dataset.range(1).map(stuck), "map(stuck) is running its function"),
        (Dataset.from_generator(slow_source).shuffle(30), "shuffle is filling its buffer of 30"),
    ],
)
def test_a_long_wait_is_explained(dataset, cause, monkeypatch, caplog):
    monkeypatch.setenv("HEADRACE_PATIENCE", "0.15")
    with caplog.at_level(logging.WARNING, "headrace"):
        next(iter(dataset))
    assert cause in caplog.text
    assert all("\n" not in message for message in caplog.messages)


def test_a_long_skip_is_explained(monkeypatch, caplog):
    monkeypatch.setenv("HEADRACE_PATIENCE", "0.1")
    iterator = iter(Dataset.from_generator(slow_source))
    with caplog.at_level(logging.WARNING, "headrace"):
        iterator.skip(29)
        assert next(iterator) == 29
    assert "skipping to element 29 of the pass" in caplog.text


@pytest.mark.framework
def test_tensorboard_reads_the_logs(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    dataset = Dataset.range(6).map(nap)
    expected = []
    for epoch in (0, 1, 300):
        list(dataset)
        expected.append(dataset.stats()["wait_fraction"])
        log_stats(dataset, tmp_path, epoch)
    logs = EventAccumulator(str(tmp_path / "input")).Reload()
    waits = logs.Scalars("input/wait_fraction")
    assert [event.step for event in waits] == [0, 1, 300]
    assert [event.value for event in waits] == pytest.approx(expected)
    assert logs.Scalars("input_ms_per_element/map(nap)")[0].value >= 4


def test_a_preview_sums_up_each_leaf():
    data = {
        "x": np.array([[1, np.nan], [-2, 5], [np.nan, 0]], np.float32),
        "s": ["a", "\x1b[2J", "c"],
    }
    preview = Dataset.from_tensor_slices(data).batch(2).preview()
    assert preview.to_dict() == {
        "x": {"dtype": "float32", "shape": (None, 2), "min": -2, "max": 5, "nans": 2},
        "s": {"dtype": "str", "shape": (None,), "min": None, "max": None, "nans": None},
    }
    assert r"\x1b[2J" in str(preview)
    assert "empty" in str(Dataset.range(0).preview())


@pytest.mark.framework
def test_the_keras_callback_logs_each_epoch_of_fit(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    script = """
import keras, numpy as np, headrace as hr
from headrace.tensorboard import keras_callback
rows = np.ones((64, 2), np.float32)
dataset = hr.Dataset.from_tensor_slices((rows, rows)).batch(4)
model = keras.Sequential([keras.layers.Dense(2)])
model.compile("sgd", "mse")
model.fit(dataset.to_keras(), epochs=2, verbose=0, callbacks=[keras_callback(dataset, "logs")])
"""
    environment = {**os.environ, "KERAS_BACKEND": "jax"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    logs = EventAccumulator(str(tmp_path / "logs" / "input")).Reload()
    rates = logs.Scalars("input/elements_per_second")
    assert [(event.step, event.value > 0) for event in rates] == [(0, True), (1, True)]
