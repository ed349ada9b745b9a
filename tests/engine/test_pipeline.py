"""The everyday steps, and what the consumer may assume of what it receives."""

import collections
import itertools
import threading
import time

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace import Dataset

Pair = collections.namedtuple("Pair", "x y")


def ints(dataset):
    return [np.asarray(element).tolist() for element in dataset]


def as_python(function):
    """`function` with a side effect, so that it is never compiled."""
    calls = []

    def call(*args):
        calls.append(None)
        return function(*args)

    return call


def test_batches_keep_structure_types_and_bytes():
    data = Pair({"a": np.arange(6, dtype=np.uint16).reshape(3, 2)}, ([b"a\0", b"", b"\xff"], "xyz"))
    data = data._replace(y=(data.y[0], list(data.y[1])))
    first, last = Dataset.from_tensor_slices(data).batch(2)
    assert type(first) is Pair
    assert first.x["a"].dtype == np.uint16
    assert first.x["a"].tolist() == [[0, 1], [2, 3]]
    assert first.y[0].tolist() == [b"a\0", b""]
    assert (last.y[0].tolist(), last.y[1].tolist()) == ([b"\xff"], ["z"])


def test_dicts_stack_whatever_the_order_of_their_keys():
    make = as_python(lambda i: {"a": i, "b": -i} if i % 2 else {"b": -i, "a": i})
    (batch,) = Dataset.range(300).map(make).batch(300)
    assert batch["a"].tolist() == list(range(300))
    assert batch["b"].tolist() == [-i for i in range(300)]


def test_pillow_images_stack_as_arrays_and_other_objects_pass_through():
    marker = object()
    make = as_python(lambda i: (Image.new("L", (3, 2), int(i)), marker))
    ((images, markers),) = Dataset.range(2).map(make).batch(2)
    assert images.shape == (2, 2, 3)
    assert images[:, 0, 0].tolist() == [0, 1]
    assert all(item is marker for item in markers)


@pytest.mark.parametrize("batch", [None, 1, 4, 64])
def test_writing_into_an_element_changes_nothing_else(batch):
    source = np.zeros((8, 5000), np.float32)

    def scribble(x):
        x += 1
        return x, x

    for dataset in (
        Dataset.from_tensor_slices((source, source)),
        Dataset.from_tensors((source[0], source[0])).repeat(8),
        Dataset.from_tensor_slices(source).map(scribble).map(lambda a, b: (a - 1, b - 1)),
        Dataset.from_tensor_slices(source).map(lambda x: (x, x)),
    ):
        for first, second in (dataset.batch(batch) if batch else dataset).repeat(2):
            assert not first.any()
            first[...] = 7
            assert not second.any()
    assert not source.any()


def test_held_batches_are_aligned_and_never_overwritten():
    source = np.arange(400, dtype=np.float32)[:, None] * np.ones(20_000, np.float32)
    held = list(Dataset.from_tensor_slices(source).shuffle(seed=1).batch(8))
    assert all(batch.ctypes.data % 64 == 0 for batch in held)
    assert all((batch == batch[:, :1]).all() for batch in held)
    assert sorted(np.concatenate(held)[:, 0]) == list(range(400))


def test_each_pass_has_a_new_order_even_if_it_stops_early():
    dataset = Dataset.range(1000).shuffle(seed=1).batch(10)
    firsts = [ints(dataset.take(1))[0] for _ in range(5)]
    assert len({tuple(first) for first in firsts}) == 5
    assert dataset.epoch == 5
    dataset.set_epoch(3)
    assert dataset[0].tolist() == firsts[3]
    assert next(iter(dataset)).tolist() == firsts[3]


def test_a_shuffle_of_a_trillion_holds_no_elements():
    dataset = Dataset.range(10**12).shuffle(seed=1)
    assert len(set(ints(dataset.take(1000)))) == 1000
    assert 0 <= dataset[-1] < 10**12


def test_python_runs_one_call_at_a_time_and_in_order():
    seen, inside = [], threading.Lock()

    def record(i):
        assert inside.acquire(blocking=False)
        time.sleep(0.0002)
        seen.append(int(i))
        inside.release()
        return i

    dataset = Dataset.range(300).map(record).batch(7).with_options(hr.Options(threads=8))
    assert ints(dataset.unbatch()) == seen == list(range(300))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("batch", [1, 12])
def test_num_parallel_calls_runs_that_many_at_once(stream, batch):
    lock, state, all_in = threading.Lock(), {"now": 0, "most": 0}, threading.Event()

    def wait(i):
        with lock:
            state["now"] += 1
            state["most"] = max(state.values())
            if state["now"] == 6:
                all_in.set()
        all_in.wait(0.05)
        with lock:
            state["now"] -= 1
        return i

    source = Dataset.from_generator(lambda: range(120)) if stream else Dataset.range(120)
    assert ints(source.map(wait, num_parallel_calls=6).batch(batch).unbatch()) == list(range(120))
    assert state["most"] == 6


def test_a_users_exception_arrives_as_itself_after_the_elements_before_it():
    fault = KeyError("mine")

    def fail_at_five(i):
        if i == 5:
            raise fault
        return i

    iterator = iter(Dataset.range(8).map(fail_at_five))
    assert ints(itertools.islice(iterator, 5)) == [0, 1, 2, 3, 4]
    with pytest.raises(KeyError) as caught:
        next(iterator)
    assert caught.value is fault
    assert fault.__notes__ == ["Raised in map(fail_at_five), element 5"]
    assert iterator.state_dict()["position"] == 5
    assert ints(iterator) == [6, 7]


def test_no_error_looks_like_the_end():
    with pytest.raises(hr.Error, match="StopIteration"):
        list(Dataset.range(3).map(lambda i: next(iter([]))))

    def broken():
        yield 1
        raise OSError("lost")

    iterator = iter(Dataset.from_generator(broken))
    assert next(iterator) == 1
    for _ in range(2):
        with pytest.raises(OSError, match="lost"):
            next(iterator)


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (np.zeros(3), r"\['x'\] is float64 of shape \(3,\).*\(2,\).*padded_batch"),
        (np.zeros(2, np.int8), r"\['x'\] is int8.*float64.*Cast"),
        (None, r"\['x'\] is None, where others are float64.*replace None"),
    ],
)
def test_what_does_not_stack_is_named(threads, odd, message):
    make = as_python(lambda i: {"x": odd if i == 13 else np.zeros(2)})
    iterator = iter(Dataset.range(20).map(make).batch(10).with_options(hr.Options(threads=threads)))
    assert next(iterator)["x"].shape == (10, 2)
    with pytest.raises(hr.DataError, match="batch, element 13: .*" + message):
        next(iterator)


def test_collate_fn_gets_a_list_of_elements():
    ragged = Dataset.range(5).map(lambda i: {"x": np.arange(i)})
    sizes = ragged.batch(2, collate_fn=lambda rows: sum(len(row["x"]) for row in rows))
    assert ints(sizes) == [1, 5, 4]


def test_a_batch_that_cannot_fit_gives_the_size_needed():
    dataset = Dataset.from_tensors(np.zeros(2**20, np.uint8)).repeat(64)
    bound = hr.Options(memory=8 * 2**20)
    with pytest.raises(hr.OutOfMemoryError, match=r"a batch needs 16\.00 MiB"):
        next(iter(dataset.batch(16).with_options(bound)))
    assert len(list(dataset.batch(4).with_options(bound))) == 16


def test_a_paused_iterator_does_not_starve_another():
    dataset = Dataset.from_tensors(np.zeros(2**20, np.uint8)).repeat(50).batch(2)
    dataset = dataset.with_options(hr.Options(memory=4 * 2**20, threads=1))
    paused = [iter(dataset) for _ in range(4)]
    for iterator in paused:
        next(iterator)
    assert len(list(dataset)) == 25
    assert [len(list(iterator)) for iterator in paused] == [24] * 4


def test_an_iterator_does_nothing_until_it_is_asked():
    seen = []
    dataset = Dataset.range(9).shuffle().map(seen.append)
    iter(dataset)
    time.sleep(0.02)
    assert (seen, dataset.epoch) == ([], 0)


def test_get_next_and_reset():
    iterator = iter(Dataset.range(1))
    assert iterator.get_next() == 0
    with pytest.raises(hr.OutOfRangeError):
        iterator.get_next()
    iterator.reset()
    assert iterator.get_next() == 0
    iterator.reset(Dataset.range(5, 7))
    assert ints(iterator) == [5, 6]
    with pytest.raises(hr.PipelineError, match="float32"):
        iterator.reset(Dataset.from_tensor_slices(np.zeros(2, np.float32)))


def test_element_spec_states_only_what_holds_for_every_element():
    dataset = Dataset.from_tensor_slices((np.zeros((5, 3), np.uint8), ["a"] * 5))
    assert dataset.batch(2, drop_remainder=True).element_spec == (
        hr.TensorSpec((2, 3), np.uint8),
        hr.TensorSpec((2,), str),
    )
    growing = Dataset.range(1, 5).shuffle().map(as_python(np.zeros))
    assert growing.element_spec == hr.TensorSpec((None,), np.float64)
    assert growing.epoch == 0


def test_absurd_depth_is_refused():
    nested = ()
    for _ in range(100):
        nested = (nested,)
    with pytest.raises(hr.LimitError, match="nesting"):
        Dataset.from_tensors(nested)
    dataset = Dataset.range(3)
    for _ in range(1990):
        dataset = dataset.take(3)
    assert ints(dataset) == [0, 1, 2]
    with pytest.raises(hr.LimitError, match="steps"):
        for _ in range(20):
            dataset = dataset.take(3)
