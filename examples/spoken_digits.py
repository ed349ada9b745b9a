"""A PyTorch classifier of spoken digits, from WAV files of different lengths.

The data is the Free Spoken Digit Dataset (CC BY-SA 4.0), by Zohar Jackson and others:

    git clone https://github.com/Jakobovski/free-spoken-digit-dataset
    python spoken_digits.py free-spoken-digit-dataset/recordings

Without a folder, it makes up words of two vowels each.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import headrace as hr

RATE = 8000
BANDS = 40


def make_up_words(folder, takes):
    """Writes files that are named as the dataset's are: digit, speaker and take."""
    rng = np.random.default_rng(0)
    formants = rng.uniform(300, 3000, (10, 2, 2))
    for digit, take in np.ndindex(10, takes):
        time = np.arange(rng.integers(1200, 2400)) / RATE
        harmonics = rng.uniform(90, 200) * np.arange(1, 20)
        waves = np.sin(2 * np.pi * harmonics * time[:, None])
        loudness = np.exp(-(((harmonics - formants[digit, ..., None]) / 200) ** 2)).sum(axis=1)
        word = np.concatenate(loudness @ waves.T) / 10 + rng.normal(0, 0.003, 2 * len(time))
        Path(folder, f"{digit}_nobody_{take}.wav").write_bytes(hr.audio.encode_wav(word, RATE))


def recordings(paths):
    labels = [int(path.name[0]) for path in paths]
    files = hr.Dataset.from_tensor_slices(([str(path) for path in paths], labels))
    return files.map(lambda path, label: (hr.audio.decode_audio(path, RATE, channels=1), label))


def features(sound, label):
    bands = hr.audio.fbank(sound * 32768, num_mel_bins=BANDS)
    return (bands - bands.mean()) / 4, label


def augmented_features(sound, label):
    bands, label = features(hr.audio.speed(sound, hr.random.uniform(0.9, 1.1)), label)
    return hr.audio.spec_augment(bands, freq_mask_param=4, time_mask_param=5, p=0.2), label


def make_model(width=96):
    layers = []
    for inputs, dilation in [(BANDS, 1), (width, 2), (width, 4)]:
        convolution = nn.Conv1d(inputs, width, 5, padding="same", dilation=dilation)
        layers += [convolution, nn.BatchNorm1d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(width, 10))


def train(folder, epochs):
    paths = sorted(Path(folder).glob("*.wav"))
    # The dataset keeps each speaker's first five takes for testing.
    held_out = {path for path in paths if int(path.stem.rpartition("_")[2]) < 5}
    training = recordings([path for path in paths if path not in held_out])
    training = training.map(augmented_features).shuffle().padded_batch(32)
    testing = recordings(sorted(held_out)).map(features).padded_batch(32)

    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs * len(training))
    for epoch in range(epochs):
        model.train()
        for bands, labels in training.to_torch():
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(bands.mT), labels).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            right = [model(bands.mT).argmax(1) == labels for bands, labels in testing.to_torch()]
        print(f"epoch {epoch + 1}, test accuracy: {torch.cat(right).float().mean():.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="the dataset's recordings")
    parser.add_argument("--quick", action="store_true", help="three epochs")
    args = parser.parse_args()
    hr.set_seed(0)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as made_up:
        if args.folder is None:
            make_up_words(made_up, takes=30)
        train(args.folder or made_up, epochs=3 if args.quick else 10)


if __name__ == "__main__":
    main()
