"""Filling rows and batches up to a size: best-fit `pack`, `batch_by_size` and left padding."""

import numpy as np
import pytest

import headrace as hr
from images import encoded

Dataset = hr.Dataset


def documents(lengths):
    """Document `n` is the number `n + 1`, so many times."""
    lengths = np.asarray(lengths)
    return Dataset.range(len(lengths)).map(lambda n: np.full(lengths[n], n + 1, np.int32))


def chat_lengths(count, most):
    return np.random.default_rng(0).lognormal(5.8, 0.8, count).astype(int).clip(8, most)


def segments(row):
    ids = row["segment_ids"]
    return [row["tokens"][ids == n].tolist() for n in range(1, ids.max() + 1)]


@pytest.mark.parametrize("length", [1024, 2048, 32768])
def test_best_fit_fills_rows_and_keeps_every_document_whole(length):
    lengths = chat_lengths(4000, min(length, 2048))
    rows = list(documents(lengths).pack(length, strategy="best_fit"))
    assert lengths.sum() > 0.98 * length * len(rows)
    found = sorted(segment for row in rows for segment in segments(row))
    assert found == [[n + 1] * size for n, size in enumerate(lengths)]


def test_best_fit_puts_off_no_document_for_long():
    rows = documents([6] + [7, 3] * 200).pack(10, strategy="best_fit", window=8)
    for number, row in enumerate(rows):
        assert all(abs(segment[0] - 2 * number) <= 16 for segment in segments(row))


def test_a_window_of_one_packs_in_order():
    rows = documents(chat_lengths(200, 1024))
    in_order, fitted = rows.pack(1024), rows.pack(1024, strategy="best_fit", window=1)
    assert list(map(segments, in_order)) == list(map(segments, fitted))


def test_best_fit_with_a_length_for_each_key():
    pairs = Dataset.from_tensor_slices([[3, 1], [3, 3], [1, 3], [1, 1]])
    rows = pairs.map(lambda n: {"a": np.ones(n[0], int), "b": np.ones(n[1], int)})
    rows = rows.pack({"a": 4, "b": 4}, strategy="best_fit")
    assert [(row["a"].sum(), row["b"].sum()) for row in rows] == [(4, 4), (4, 4)]


def test_best_fit_cuts_a_long_document_only_when_asked():
    rows = documents([2, 9, 3])
    with pytest.raises(hr.DataError, match=r"element 1.*9 tokens, but a row has 4.*split=True"):
        list(rows.pack(4, strategy="best_fit"))
    found = [s for row in rows.pack(4, strategy="best_fit", split=True) for s in segments(row)]
    assert sorted(found) == [[1, 1], [2], [2] * 4, [2] * 4, [3] * 3]
    with pytest.raises(hr.PipelineError, match="best_fit"):
        rows.pack(4, window=10)


def test_padding_on_the_left():
    (batch,) = documents([1, 3, 0]).padded_batch(3, padding_values=-1, side="left")
    assert batch.tolist() == [[-1, -1, 1], [2, 2, 2], [-1, -1, -1]]
    rows = [
        (np.ones((1, 2)), np.array(["a"], object)),
        (np.ones((2, 1)), np.array([*"bc"], object)),
    ]
    ((squares, words),) = Dataset.from_generator(lambda: rows).padded_batch(2, side="left")
    assert squares.tolist() == [[[0, 0], [1, 1]], [[0, 1], [0, 1]]]
    assert words.tolist() == [["", "a"], ["b", "c"]]
    (own,) = documents([1, 3]).padded_batch(2, side="left").distribute(0, 2)
    assert own.tolist() == [[0, 0, 1]]


def test_labels_are_padded_with_what_losses_ignore():
    rows = documents([1, 2]).map(lambda ids: {"input_ids": ids, "labels": ids})
    for batches in (rows.padded_batch(2), rows.batch_by_size(lambda row: len(row["labels"]), 4)):
        (batch,) = batches
        assert (batch["input_ids"][0, 1], batch["labels"][0, 1]) == (0, -100)
    for values, expected in [(None, (0, -100)), ({"input_ids": 7}, (7, -100)), (0, (0, 0))]:
        (row,) = rows.pack(4, padding_values=values)
        assert (row["input_ids"][3], row["labels"][3]) == expected


def test_batches_are_as_large_as_the_budget_allows():
    batches = documents([2, 3, 3, 4, 1, 9, 1]).batch_by_size(len, 9)
    assert [batch[:, 0].tolist() for batch in batches] == [[1, 2, 3], [4, 5], [6], [7]]
    seconds = documents([2, 3, 3, 4]).batch_by_size(lambda x: len(x) / 2, 4.5, drop_remainder=True)
    assert [batch.shape for batch in seconds] == [(3, 3)]


def test_a_window_saves_padding_and_loses_nothing():
    lengths = chat_lengths(3000, 2048)
    batches = list(documents(lengths).batch_by_size(len, 16384, window=500, multiple_of=4))
    assert max(batch.size for batch in batches) <= 16384
    assert all(len(batch) % 4 == 0 for batch in batches[:-1])
    assert sorted(n for batch in batches for n in batch[:, 0]) == list(range(1, 3001))
    assert lengths.sum() > 0.8 * sum(batch.size for batch in batches)


@pytest.mark.parametrize(("size", "problem"), [(12, "more than the max_size"), (np.nan, "NaN")])
def test_a_size_that_fits_no_batch(size, problem):
    batches = Dataset.from_tensor_slices([1.0, size, 2.0]).batch_by_size(lambda x: x, 10)
    with pytest.raises(hr.DataError, match=rf"element 1.*{problem}"):
        list(batches)
    assert [batch.tolist() for batch in batches.ignore_errors()] == [[1, 2]]


@pytest.mark.parametrize("then", [lambda it: it, lambda it: it.map(lambda x: x * 2).repeat(2)])
def test_the_ranks_slices_make_up_each_batch(then):
    batches = then(documents(chat_lengths(200, 512)).batch_by_size(len, 4096, drop_remainder=True))
    ranks = [list(batches.distribute(rank, 3)) for rank in range(3)]
    for whole, *slices in zip(batches, *ranks, strict=True):
        assert np.array_equal(np.concatenate(slices), whole)
        assert len(slices[0]) - len(slices[2]) in (0, 1)


def test_a_batch_with_fewer_rows_than_ranks():
    batches = documents([3, 3, 3, 9]).batch_by_size(len, 9)
    for rank in range(2):
        with pytest.raises(hr.PipelineError, match=r'ranks with none.*remainder="drop"'):
            list(batches.distribute(rank, 2))
    assert [batch.tolist() for batch in batches.distribute(1, 2, "drop")] == [[[2, 2, 2]]]
    masks = [mask.tolist() for _, mask in batches.distribute(1, 2, "pad")]
    assert masks == [[True, False], [False]]


def test_a_rank_decodes_only_its_own_rows():
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    files = [encoded(noise[:height], "PNG") for height in (30, 20, 40, 30)]
    files[3] = files[3][:200] + bytes(60) + files[3][260:]
    batches = Dataset.from_tensor_slices(files).map(hr.image.decode_image)
    batches = batches.batch_by_size(lambda image: image.shape[0], 160)
    assert [batch.shape for batch in batches.distribute(0, 2)] == [(2, 40, 40, 3)]
    with pytest.raises(hr.DataError):
        list(batches.distribute(1, 2))
