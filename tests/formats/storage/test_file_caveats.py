"""Files that could pass for others, or be read as something that they are not."""

import gzip
import io
import os
import random
import shutil
import tarfile

import numpy as np
import pytest

import headrace as hr

LINES = [b"%07d" % i for i in range(5000)]


def write_lines(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"\n".join(lines) + b"\n")
    return path


def resumed(path, state):
    iterator = iter(hr.TextLineDataset(path))
    iterator.load_state_dict(state)
    return iterator


def state_after_one(path):
    iterator = iter(hr.TextLineDataset(path))
    next(iterator)
    return iterator.state_dict()


def test_a_state_is_refused_when_the_middle_of_a_file_changed(tmp_path):
    state = state_after_one(path := write_lines(tmp_path / "a", LINES))
    os.utime(path, (1, 1))
    for same in [path, write_lines(tmp_path / "copy/a", LINES)]:
        assert list(resumed(same, state)) == LINES[1:]
        write_lines(same, [*LINES[:2500], b"changed", *LINES[2501:]])
        with pytest.raises(hr.StateError, match="contents have changed"):
            resumed(same, state)


def test_a_state_is_refused_when_a_large_file_was_written_to(tmp_path):
    def make(path):
        os.truncate(write_lines(path, LINES), 3 << 30)
        return path

    state = state_after_one(path := make(tmp_path / "a"))
    resumed(make(tmp_path / "copy/a"), state)
    with path.open("r+b") as file:
        file.seek(20_000)
        file.write(b"x")
    with pytest.raises(hr.StateError, match="written to"):
        resumed(path, state)


def test_a_shared_index_never_cuts_lines_in_the_wrong_places(tmp_path):
    path, index = write_lines(tmp_path / "a", LINES), tmp_path / "indexes"
    assert hr.TextLineDataset(path, index=index)[0] == LINES[0]
    assert sorted(hr.TextLineDataset(path, index=index).shuffle()) == LINES
    write_lines(path, [*LINES[:2500], b"123456789", b"12345", *LINES[2502:]])
    for position in [2500, 2501]:
        with pytest.raises(hr.PipelineError, match="earlier version"):
            hr.TextLineDataset(path, index=index)[position]


def test_a_long_first_line_with_a_carriage_return_is_not_quietly_split(tmp_path):
    path = write_lines(tmp_path / "a", [b"a\r" + b"b" * 70_000, b"c"])
    with pytest.raises(hr.PipelineError, match="a later one in LF"):
        list(iter(hr.TextLineDataset(path).ignore_errors()))


def archive(path, names):
    with tarfile.open(path, "w") as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
    return path


@pytest.mark.parametrize("count", [2, 5, 200])
def test_members_in_any_order_make_whole_samples(tmp_path, count):
    keys = [f"{'long' * (i % 40)}/{i}" for i in range(count)]
    names = [f"{key}.{extension}" for extension in ["jpg", "cls", "txt"] for key in keys]
    for seed in range(3):
        samples = hr.WebDataset(archive(tmp_path / f"{seed}.tar", names), ["jpg", "cls", "txt"])
        order = dict.fromkeys(name.split(".")[0] for name in names)
        expected = [{e: f"{key}.{e}".encode() for e in ["jpg", "cls", "txt"]} for key in order]
        assert list(iter(samples)) == [samples[i] for i in range(len(samples))] == expected
        random.Random(seed).shuffle(names)


def test_members_that_cannot_be_gathered_are_an_error(tmp_path):
    packed = tmp_path / "a.tgz"
    packed.write_bytes(gzip.compress(archive(packed, ["a.jpg", "b.jpg", "a.txt"]).read_bytes()))
    late = archive(tmp_path / "b.tar", [*(f"{i}.{e}" for i in range(50) for e in "xy"), "3.z"])
    for path in [packed, late]:
        with pytest.raises(hr.PipelineError, match=r"lies apart.*--sort=name"):
            list(iter(hr.WebDataset(path).ignore_errors()))


def test_a_key_that_comes_again_with_the_same_extension_is_another_sample(tmp_path):
    path = archive(tmp_path / "a.tar", ["a.jpg", "b.jpg", "a.jpg"])
    assert [sample["__key__"] for sample in hr.WebDataset(path)] == ["a", "b", "a"]


@pytest.fixture
def splits(tmp_path):
    for folder in ["train/ant", "train/bee", "train/cow", "val/ant", "val/cow"]:
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "0.png").touch()
    return tmp_path


def test_a_validation_set_that_lacks_a_class_keeps_the_labels(splits):
    names = hr.ImageFolderDataset(splits / "train").class_names
    images = hr.ImageFolderDataset(splits / "val", names)
    assert images.labels.tolist() == [label for _, label in images] == [0, 2]
    assert images.labels.dtype == np.int64
    with pytest.raises(hr.PipelineError, match=r"class 'bee'.*class_names"):
        hr.ImageFolderDataset(splits / "val")
    shutil.rmtree(splits / "train/ant")
    assert hr.ImageFolderDataset(splits / "val").class_names == ["ant", "cow"]


def test_a_misspelt_class_is_an_error(splits):
    with pytest.raises(hr.NotFoundError, match="'Bees' has no folder, but there is 'bee'"):
        hr.ImageFolderDataset(splits / "train", ["ant", "Bees"])


def test_readers_take_tf_datas_positional_arguments(tmp_path):
    path = write_lines(tmp_path / "a", LINES)
    with hr.io.TFRecordWriter(tmp_path / "b") as writer:
        writer.write(b"record")
    assert list(hr.TFRecordDataset(tmp_path / "b", "", 1 << 20, 4, "name")) == [b"record"]
    assert len(hr.TextLineDataset(path, None, 0, hr.AUTOTUNE, "name")) == len(LINES)
    assert len(hr.FixedLengthRecordDataset(path, 8, 8, 8, 1024, "", 2, "name")) == len(LINES) - 2
    assert hr.TextLineDataset(path, None, False).cardinality() == hr.UNKNOWN_CARDINALITY
