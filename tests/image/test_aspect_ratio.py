"""`batch_by_aspect_ratio`."""

import json

import numpy as np
import pytest
from PIL import Image

import headrace as hr

WIDE, TALL = (8, 20), (20, 8)
COUNT = 43


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each image is of one level, its number. 20 are wide, and some of those are stored turned."""
    folder = tmp_path_factory.mktemp("photos")
    (folder / "all").mkdir()
    turned = Image.Exif()
    turned[0x0112] = 6
    for number in range(COUNT):
        ending = ["jpg", "png", "webp", "tif", "avif"][number % 5]
        size, options = WIDE if number % 2 and number < 40 else TALL, {}
        if size == WIDE and ending == "jpg":
            size, options = TALL, {"exif": turned, "icc_profile": bytes(200_000)}
        Image.new("L", size[::-1], number).save(folder / f"all/{number:02}.{ending}", **options)
    return folder


def load(path, label):
    return hr.image.decode_image(hr.io.read_file(path), 1), path


def numbers(batches):
    return [[int(path.rsplit("/")[-1][:2]) for path in paths] for _, paths in batches]


def test_no_batch_mixes_shapes_and_the_length_is_kept(folder):
    batches = hr.ImageFolderDataset(folder).map(load).batch_by_aspect_ratio(4)
    assert len(batches) == 11
    shapes = [images.shape for images, _ in batches]
    assert shapes == [(4, *TALL, 1), (4, *WIDE, 1)] * 5 + [(3, *TALL, 1)]
    assert sorted(np.concatenate(numbers(batches))) == list(range(COUNT))
    assert numbers([batches[5]]) == numbers(batches)[5:6]


def test_each_epoch_has_other_batches_and_resumes(folder):
    batches = hr.ImageFolderDataset(folder).map(load).shuffle(seed=1).batch_by_aspect_ratio(4)
    first, iterator = numbers(batches), iter(batches)
    start = numbers([next(iterator), next(iterator)])
    resumed = iter(batches)
    resumed.load_state_dict(iterator.state_dict())
    second = start + numbers(iterator)
    assert numbers(resumed) == second[2:]
    assert first != second
    for epoch in (first, second):
        assert sorted(np.concatenate(epoch)) == list(range(COUNT))
        is_wide = [{n % 2 == 1 and n < 40 for n in batch} for batch in epoch[:-1]]
        assert sum(len(kinds) > 1 for kinds in is_wide) <= 1


@pytest.mark.parametrize("ragged", [False, True])
def test_a_rank_loads_only_its_own_images(folder, ragged):
    def batches(loaded):
        def noted(path, label):
            loaded.append(path)
            return load(path, label)

        images = hr.ImageFolderDataset(folder).shuffle(seed=1).map(noted)
        return images.batch_by_aspect_ratio(4, drop_remainder=True, ragged=ragged)

    whole = numbers(batches([]))
    for rank in range(2):
        loaded = []
        own = list(batches(loaded).distribute(rank, 2, collate="global" if ragged else "local"))
        assert numbers(own) == [batch[2 * rank : 2 * rank + 2] for batch in whole]
        assert loaded == [path for _, paths in own for path in paths]


def test_a_stream_is_sorted_by_its_loaded_images(folder):
    images = hr.ImageFolderDataset(folder)
    stream = images.filter(lambda path, label: True).map(load).batch_by_aspect_ratio(4, window=3)
    assert numbers(stream) == numbers(images.map(load).batch_by_aspect_ratio(4, window=3))
    with pytest.raises(hr.PipelineError, match="no image"):
        list(hr.Dataset.range(4).batch_by_aspect_ratio(2))


def test_coco_is_sorted_by_its_stated_sizes(tmp_path):
    sizes = np.random.default_rng(0).integers(1, 900, (12, 2)).tolist()
    images = [
        {"id": n, "file_name": "absent", "height": height, "width": width}
        for n, (height, width) in enumerate(sizes)
    ]
    (tmp_path / "a.json").write_text(json.dumps({"images": images}))
    ratios = hr.CocoDataset(tmp_path / "a.json", tmp_path).map(lambda x: x["width"] / x["height"])
    batches = sorted(sorted(batch) for batch in ratios.batch_by_aspect_ratio(3))
    assert np.ravel(batches).tolist() == sorted(ratios)


def test_a_damaged_file_fails_only_where_it_is_decoded(tmp_path):
    Image.new("L", (3, 3)).save(tmp_path / "0.png")
    (tmp_path / "1.png").write_bytes(b"?")
    images = hr.Dataset.list_files(tmp_path / "*").map(lambda path: load(path, 0))
    iterator = iter(images.batch_by_aspect_ratio(1))
    assert next(iterator)[0].shape == (1, 3, 3, 1)
    with pytest.raises(hr.DataError, match=r"decode_image.*1\.png"):
        next(iterator)
