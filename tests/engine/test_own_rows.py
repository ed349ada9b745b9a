"""What a rank pays for under `distribute`, with batches that are not plainly stacked."""

import numpy as np
import pytest

import headrace as hr
from harness import plain, stream_of

Dataset = hr.Dataset
SOURCES = [Dataset.range, lambda count: stream_of(range(count))]


def sequences(source, seen, count=10):
    return source(count).map(lambda n: seen.append(int(n)) or {"ids": np.arange(n % 7), "n": n})


@pytest.mark.parametrize(
    ("batch", "collate"),
    [
        (lambda rows: rows.ragged_batch(4), "global"),
        (lambda rows: rows.padded_batch(4, {"ids": [8], "n": []}), "global"),
        (lambda rows: rows.padded_batch(4), "local"),
        (
            lambda rows: rows.batch(4, collate_fn=lambda x: {"n": np.array([r["n"] for r in x])}),
            "local",
        ),
    ],
)
def test_a_rank_makes_only_its_own_rows(batch, collate):
    seen = []
    batches = batch(sequences(Dataset.range, seen)).repeat(2).distribute(1, 2, collate=collate)
    assert [x["n"].tolist() for x in batches] == [[2, 3], [6, 7], [9]] * 2
    assert seen == [2, 3, 6, 7, 9] * 2


@pytest.mark.parametrize("shapes", [None, {"n": []}, {"ids": [9], "n": []}])
@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("source", SOURCES)
def test_padding_is_that_of_the_whole_batch(source, serial, shapes):
    rows = source(10).map(lambda n: {"ids": np.arange(n % 7), "n": n})
    batches = (sequences(source, []) if serial else rows).padded_batch(4, shapes, -1)
    ranks = [batches.distribute(rank, 3, "pad") for rank in range(3)]
    for whole, *parts in zip(batches, *ranks, strict=True):
        assert (
            np.concatenate([x["ids"][mask] for x, mask in parts]).tolist() == whole["ids"].tolist()
        )


def test_other_ranks_images_are_not_decoded_for_their_sizes():
    noise = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    small, large = hr.image.encode_png(noise[:20, :30]), bytearray(hr.image.encode_png(noise))
    large[200:260] = bytes(60)
    images = Dataset.from_tensor_slices([small, bytes(large)]).map(hr.image.decode_png)
    (own,) = images.padded_batch(2).distribute(0, 2)
    assert own.shape == (1, 40, 40, 3) and np.array_equal(own[0, :20, :30], noise[:20, :30])
    with pytest.raises(hr.DataError):
        list(images.padded_batch(2).distribute(1, 2))


@pytest.mark.parametrize("source", SOURCES)
def test_a_local_collate_function_sees_its_batches_in_order(source):
    calls = []
    batches = source(41).batch(4, collate_fn=lambda rows: calls.append(list(rows)) or len(calls))
    local = batches.distribute(1, 2, "pad", collate="local")
    assert [(int(n), int(mask.sum())) for n, mask in local] == [
        *zip(range(1, 12), [2] * 10 + [0], strict=True)
    ]
    assert calls == [[n, n + 1] for n in range(2, 40, 4)] + [[40]]


@pytest.mark.parametrize("collate", ["global", "local"])
@pytest.mark.parametrize(("size", "ranks"), [(2, 2), (3, 3), (4, 2), (6, 3)])
@pytest.mark.parametrize("kind", [tuple, list])
@pytest.mark.parametrize("source", SOURCES)
def test_detection_batches_are_divided(source, kind, size, ranks, collate):
    rows = source(size + ranks).map(lambda n: (np.full((3, n + 1), n), {"boxes": np.ones((n, 4))}))
    batches = rows.batch(size, collate_fn=lambda rows: tuple(map(kind, zip(*rows, strict=True))))
    parts = [batches.distribute(rank, ranks, collate=collate) for rank in range(ranks)]
    for whole, *slices in zip(batches, *parts, strict=True):
        for side in range(2):
            assert [plain(x) for own in slices for x in own[side]] == [*map(plain, whole[side])]


def test_local_collating_needs_batches_of_one_size():
    buckets = Dataset.range(9).bucket_by_sequence_length(lambda x: x % 2, [1], [2, 2])
    with pytest.raises(hr.PipelineError, match="one size"):
        buckets.distribute(0, 2, collate="local")
