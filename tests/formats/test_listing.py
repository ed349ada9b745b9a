import glob
import os
import pickle

import numpy as np
import pytest

import headrace as hr


def make(root, *names):
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(name.encode())


def listed(root, pattern):
    return [os.path.relpath(path, root) for path in hr.Dataset.list_files(root / pattern)]


@pytest.mark.parametrize(
    "pattern",
    [
        "*",
        "*.png",
        "?.png",
        "[ab].*",
        "[!a].png",
        "*/*",
        "**",
        "**/*.png",
        "d/**/c.*",
        ".*",
        "*/e/*",
    ],
)
def test_patterns_find_what_python_finds(tmp_path, pattern):
    make(
        tmp_path, "b.png", "a.png", "ab.txt", ".h.png", "d/c.png", "d/e/c.txt", "d-1/f", ".g/i.png"
    )
    found = glob.glob(str(tmp_path / pattern), recursive=True)
    assert list(hr.Dataset.list_files(tmp_path / pattern)) == sorted(filter(os.path.isfile, found))


def test_brackets_in_names_are_taken_literally(tmp_path):
    make(tmp_path, "set[v2]/é猫.png", "setv/other.png")
    for pattern in ["set[v2]/é猫.png", "set[v2]/*.png", "set[[]v2]/*"]:
        assert listed(tmp_path, pattern) == ["set[v2]/é猫.png"]
    assert hr.io.read_file(tmp_path / "set[v2]/é猫.png") == "set[v2]/é猫.png".encode()
    with pytest.raises(FileNotFoundError, match=r"write a bracket .* as \[\[\]"):
        listed(tmp_path, "set[x3]*/*.png")


def test_braces(tmp_path):
    make(tmp_path, "s-08.tar", "s-09.tar", "s-10.tar", "a.jpg", "a.png", "a.txt")
    assert listed(tmp_path, "s-{09..10}.tar") == ["s-09.tar", "s-10.tar"]
    assert listed(tmp_path, "*.{jpg,png}") == ["a.jpg", "a.png"]
    with pytest.raises(FileNotFoundError, match=r"s-11\.tar"):
        listed(tmp_path, "s-{09..11}.tar")


def test_no_match_is_an_error(tmp_path):
    make(tmp_path, "d/a.png")
    for pattern in ["*.jpg", "nowhere/*", "missing.png", "d/a.png/*"]:
        with pytest.raises(hr.NotFoundError, match=str(tmp_path)):
            listed(tmp_path, pattern)
    with pytest.raises(hr.NotFoundError, match="only folders"):
        listed(tmp_path, "*")
    with pytest.raises(hr.StorageError, match="folder, not a file"):
        listed(tmp_path, "d")
    with pytest.raises(hr.NotFoundError, match="jpg"):
        hr.Dataset.list_files([tmp_path / "d/*.png", tmp_path / "d/*.jpg"])


def test_relative_patterns_and_link_loops(tmp_path, monkeypatch):
    make(tmp_path, "d/a.png", "b.png")
    (tmp_path / "d/up").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert list(hr.Dataset.list_files("*.png")) == ["b.png"]
    assert list(hr.Dataset.list_files("**")) == ["b.png", "d/a.png"]


def test_shuffled_listing_changes_with_each_epoch(tmp_path):
    make(tmp_path, *(f"{i}.txt" for i in range(20)))
    paths = hr.Dataset.list_files(tmp_path / "*", shuffle=True, seed=1)
    first, second = list(paths), list(paths)
    assert first != second
    assert sorted(first) == sorted(second) == list(hr.Dataset.list_files(tmp_path / "*"))


def test_image_folder_leaves_out_litter(tmp_path):
    make(tmp_path, "cat/a.jpg", "dog/B.JPG", ".ipynb_checkpoints/x.jpg", ".DS_Store")
    make(tmp_path, "cat/._a.jpg", "dog/Thumbs.db", "__MACOSX/cat/a.jpg", "cat/.cache/b.jpg")
    images = hr.ImageFolderDataset(tmp_path)
    assert images.class_names == ["cat", "dog"]
    assert list(images) == [(f"{tmp_path}/cat/a.jpg", 0), (f"{tmp_path}/dog/B.JPG", 1)]
    assert images[0][1].dtype == np.int64
    assert list(pickle.loads(pickle.dumps(images))) == list(images)
    assert [label for _, label in hr.ImageFolderDataset(tmp_path, ["dog"])] == [0]


def test_image_folder_says_what_is_missing(tmp_path):
    make(tmp_path, "flat/a.jpg", "text/cat/a.txt")
    with pytest.raises(hr.NotFoundError, match="no class folders"):
        hr.ImageFolderDataset(tmp_path / "flat")
    with pytest.raises(hr.NotFoundError, match="no images"):
        hr.ImageFolderDataset(tmp_path / "text")


def test_a_folder_lists_the_extensions_that_it_is_given(tmp_path):
    make(tmp_path, "a/1.NPY", "a/2.jpg", "a/npy", "b/3.v2.nii.gz", "b/4.tar.gz", "b/5.xnpy")
    files = hr.FolderDataset(tmp_path, extensions=("npy", ".nii.gz"))
    assert list(files) == [(f"{tmp_path}/a/1.NPY", 0), (f"{tmp_path}/b/3.v2.nii.gz", 1)]
    assert files.labels.tolist() == [0, 1]
    assert len(hr.ImageFolderDataset(tmp_path, extensions="gz")) == 2
    with pytest.raises(hr.NotFoundError, match="one of: wav, flac"):
        hr.FolderDataset(tmp_path, extensions=["wav", "flac"])


def test_a_state_is_refused_after_the_listing_changes(tmp_path):
    make(tmp_path, "a", "b")
    state = iter(hr.Dataset.list_files(tmp_path / "*")).state_dict()
    make(tmp_path, "c")
    with pytest.raises(hr.StateError):
        iter(hr.Dataset.list_files(tmp_path / "*")).load_state_dict(state)


def test_read_file_fails_after_the_files_before(tmp_path):
    make(tmp_path, "a", "b", "c")
    (tmp_path / "a").write_bytes(b"")
    contents = iter(hr.Dataset.list_files(tmp_path / "*").map(hr.io.read_file))
    (tmp_path / "c").unlink()
    assert [next(contents), next(contents)] == [b"", b"b"]
    with pytest.raises(FileNotFoundError, match=f"read_file, {tmp_path}/c"):
        next(contents)
