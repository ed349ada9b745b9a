"""Every example's quick mode, which must learn."""

import re
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
import jobs
from places import ROOT
from servers import bucket, s3_servers  # noqa: F401

pytestmark = pytest.mark.framework

EXAMPLES = ROOT / "examples"
needs_fashion_mnist = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists(), reason="needs dataset-fashion-mnist"
)


@pytest.fixture
def quick(tmp_path):
    def run(name, *arguments):
        program = EXAMPLES / f"{name}.py"
        return jobs.run(program, "--quick", *arguments, cwd=tmp_path, KERAS_BACKEND="jax")

    return run


def figures(text, label):
    """The number after each `label`."""
    return [float(x) for x in re.findall(rf"{label}:? +(-?[\d.]+)", text)]


@needs_fashion_mnist
def test_lenet(quick):
    jobs.require("jax", "tqdm")
    text = quick("lenet")
    assert figures(text, "test accuracy")[0] > 60
    assert len(figures(text, "(?:in the loop|with the pipeline)")) == 2


@needs_fashion_mnist
def test_eight_replicas(quick):
    jobs.require("jax", "keras")
    text = quick("eight_replicas")
    (on_eight, on_one), accuracies = figures(text, "test loss"), figures(text, "accuracy")
    assert "on 8 devices" in text
    assert on_eight == pytest.approx(on_one, abs=2e-5)
    assert accuracies[0] == accuracies[1] > 60


def test_two_heads(quick):
    jobs.require("jax", "keras")
    text = quick("two_heads")
    assert figures(text, "variance explained")[0] > 50
    assert figures(text, "validation accuracy")[0] > 90


def test_spoken_digits(quick):
    jobs.require("torch")
    assert figures(quick("spoken_digits"), "test accuracy")[-1] > 80


def test_recommender(quick):
    jobs.require("torch")
    # Prices alone give about 0.6, so the rest comes from each row's own history.
    assert figures(quick("recommender"), "AUC on the last day")[-1] > 0.8


def test_srgan_reads_a_bucket_and_resumes(quick, bucket, tmp_path):  # noqa: F811
    jobs.require("torch", "tqdm")
    rng, (rows, columns) = np.random.default_rng(0), np.indices((32, 32))
    for side in ("small", "large"):
        (bucket.folder / side).mkdir()
    for index in range(64):
        row, column, radius = rng.uniform(6, 20, 3)
        disc = np.hypot(rows - row, columns - column) < radius
        large = rng.integers(0, 256, (2, 3), np.uint8)[disc.astype(int)]
        for side, image in {"small": hr.image.resize(large, (8, 8)), "large": large}.items():
            (bucket.folder / side / f"{index}.png").write_bytes(hr.image.encode_png(image))
    patterns = [f"{bucket.s3}/{side}/*.png" for side in ("small", "large")]
    quick("srgan", *patterns, "--epochs=3")
    text = quick("srgan", *patterns, "--epochs=15")
    assert figures(text, "epoch") == list(range(4, 16))
    # Plain grey, which is the best that mispaired images could teach, scores about 11 dB.
    assert figures(text, "PSNR")[-1] > 15
    picture = hr.image.decode_png((tmp_path / "srgan/latest.png").read_bytes())
    assert picture.shape == (4 * 32, 3 * 32, 3)


def test_table(quick, tmp_path):
    jobs.require("jax", "keras", "pandas", "tensorflow", "tensorboard")
    text = quick("table")
    assert "column ['age'], row 1" in text
    assert figures(text, "noise in 100 rows")[0] > 90
    assert figures(text, "test accuracy")[0] > 90
    assert list(tmp_path.glob("logs/train/events.*"))


def test_language_model(quick):
    jobs.require("torch", "tqdm")
    text = quick("language_model")
    before, after = figures(text, "loss before"), figures(text, "loss after")
    assert len(after) == 2 and max(after) < min(before) - 2


def test_clip_classifier(quick):
    jobs.require("av", "torch")
    # Single frames could tell only the discs that move from those that change size.
    assert figures(quick("clip_classifier"), "validation accuracy")[-1] > 80


def test_detector_on_two_ranks(tmp_path):
    jobs.require("torch")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    program = [EXAMPLES / "detector.py", "--quick"]
    text = jobs.run(*torchrun, *program, prefix=jobs.loopback_only(), cwd=tmp_path)
    before, after = figures(text, "recall before"), figures(text, "recall after")
    assert len(after) == 2 and after[0] == after[1] > 0.7 and max(before) < 0.3


def test_dino():
    jobs.require("torch")
    text = jobs.run(EXAMPLES / "dino.py", "--quick", OMP_NUM_THREADS="1")
    losses, used = figures(text, "loss"), figures(text, "prototypes in use")[-1]
    assert losses[-1] < 0.7 * losses[0] and used >= 4
