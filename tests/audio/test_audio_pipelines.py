"""Sound in pipelines: laziness, sample rates, sources, previews and the command."""

import base64
import json
import pickle
import re
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import headrace as hr
from compiler_support import compare, is_native
from headrace import audio
from sounds import by_soundfile, read, tones

FLAC = by_soundfile(tones(100_000, 2), format="FLAC")
MIXED = [by_soundfile(tones(4000), rate) for rate in (8000, 8000, 8000, 16_000)]


def files(contents):
    return hr.Dataset.from_tensor_slices(list(contents))


def in_python(function):
    def opaque(value):
        opaque.calls += 1
        return function(value)

    opaque.calls = 0
    return opaque


@pytest.mark.parametrize(
    "function",
    [
        lambda file: audio.whisper_features(audio.decode_audio(file, 16_000, 1)),
        lambda file: audio.fbank(audio.random_crop(audio.decode_audio(file), duration=0.7) * 32768),
        lambda file: audio.decode_audio(file, 8000)[100:900, ::-1],
        lambda file: audio.mfcc(audio.decode_audio(file)[:, 0][: audio.info(file)["sample_rate"]]),
        lambda file: audio.speed(audio.decode_audio(file), hr.random.uniform(0.9, 1.1))[:2000],
        lambda file: audio.mix(audio.decode_audio(file), audio.decode_audio(file, offset=0.1), 5),
        lambda file: audio.spec_augment(audio.mel_spectrogram(audio.decode_audio(file))),
        lambda file: audio.stft(audio.random_crop(audio.decode_audio(file), 9000), center=True),
    ],
)
def test_compiled_functions_equal_pythons(function):
    assert is_native(compare(files([FLAC, *MIXED]), function))


@pytest.mark.parametrize(
    "crop",
    [
        lambda file: audio.decode_audio(file)[:8000],
        lambda file: audio.decode_audio(file)[:, 0][:8000],
        lambda file: audio.decode_audio(file, 8000, 1, duration=1),
        lambda file: audio.fbank(audio.speed(audio.decode_audio(file), 0.9)[:8000]),
        lambda file: len(audio.whisper_features(audio.decode_audio(file))),
    ],
)
def test_only_what_is_used_is_decoded(crop):
    cut = FLAC[: len(FLAC) // 2]
    crops = files([FLAC, cut]).map(crop)
    # The compiler may compute all of the element that it traces.
    assert_array_equal([crops[0], crops[1]], [crop(FLAC)] * 2)


def test_measuring_decodes_nothing():
    sounds = files([MIXED[0], FLAC[:-999], MIXED[1]]).map(audio.decode_audio)
    short = sounds.filter(lambda sound: len(sound) < 50_000)
    assert [batch.shape for batch in short.batch_by_size(len, 8000)] == [(2, 4000, 1)]


def test_random_crops_cover_the_sound_and_pad_a_short_one():
    ramp = audio.encode_wav(np.arange(10) / 16, 8000)
    crops = files([ramp] * 100).map(lambda f: audio.random_crop(audio.decode_audio(f), 7), seed=0)
    found = 16 * crops.batch(100)[0][..., 0]
    assert_array_equal(found - found[:, :1], np.tile(np.arange(7), (100, 1)))
    assert set(found[:, 0]) == {0, 1, 2, 3}
    assert_array_equal(16 * audio.random_crop(audio.decode_audio(ramp), 12)[8:, 0], [8, 9, 0, 0])


STEPS = {
    "nothing": lambda ds, _: ds,
    "arithmetic": lambda ds, _: ds.map(lambda x: np.clip(x[:, 0] * 2, -1, 1)[:100]),
    "padding": lambda ds, _: ds.map(lambda x: np.pad(x.mean(axis=1), (0, 7))),
    "python": lambda ds, _: ds.map(in_python(lambda x: np.pad(x.mean(axis=1) * 2, 3)[:100])),
    "features": lambda ds, _: ds.map(lambda x: audio.spec_augment(audio.mel_spectrogram(x)).T),
    "dict": lambda ds, _: ds.map(lambda x: {"label": 1, "sound": x[:10]}),
    "cache": lambda ds, _: ds.cache().shuffle(),
    "file": lambda ds, folder: ds.save(folder / "saved") or hr.Dataset.load(folder / "saved"),
    "unoptimized": lambda ds, _: ds.with_options(hr.Options(optimize=False)),
}
BATCHES = {
    "batch": lambda ds: ds.batch(4),
    "padded": lambda ds: ds.padded_batch(4),
    "ragged": lambda ds: ds.ragged_batch(4),
    "collated": lambda ds: ds.batch(4, collate_fn=len),
    "bucketed": lambda ds: ds.bucket_by_sequence_length(lambda _: 1, [5], [4, 4]),
}


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("step", STEPS)
def test_different_rates_never_share_a_batch(step, batch, tmp_path):
    sounds = STEPS[step](files(MIXED).map(audio.decode_audio), tmp_path)
    with pytest.raises(hr.DataError, match=r"at (16000|8000) Hz.*sample_rate"):
        list(BATCHES[batch](sounds))


@pytest.mark.parametrize("wrap", [lambda function: function, in_python])
def test_sounds_that_were_brought_to_one_rate_share_a_batch(wrap):
    def by_hand(file):
        return audio.decode_audio(file)[:: audio.info(file)["sample_rate"] // 8000][:2000]

    for function in (by_hand, lambda file: audio.resample(audio.decode_audio(file), None, 8000)):
        (batch,) = files(MIXED).map(wrap(function)).padded_batch(4)
        assert type(batch) is np.ndarray
        assert len(batch) == 4


def test_a_sound_acts_as_an_array():
    sound = audio.decode_audio(MIXED[0])
    assert type(sound.max()) is type(sound[0, 0]) is np.float32
    assert repr(sound) == repr(np.asarray(sound))
    assert read(audio.encode_wav(pickle.loads(pickle.dumps(sound))))[1] == 8000


def test_bad_files_are_named_and_skipped(tmp_path):
    for name, contents in {"a": FLAC, "b": FLAC[:-999], "c": b"", "d": FLAC}.items():
        (tmp_path / f"{name}.flac").write_bytes(contents)
    paths = sorted(map(str, tmp_path.glob("*.flac")))
    features = files(paths).map(lambda path: audio.fbank(audio.decode_audio(path)))
    with pytest.raises(hr.DataError, match=r"b\.flac.*cut short"):
        list(features.take(2).batch(2))
    assert [len(batch) for batch in features.ignore_errors().batch(4)] == [2]


def test_sound_comes_from_shards_and_columns(tmp_path):
    expected = read(FLAC)[0]
    (path := tmp_path / "a.flac").write_bytes(FLAC)
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(path, "a.flac")
    (found,) = hr.WebDataset(tmp_path / "shard.tar").map(lambda x: audio.decode_audio(x["flac"]))
    assert_array_equal(found, expected)
    cells = [{"bytes": FLAC, "path": "gone.flac"}, {"bytes": None, "path": str(path)}]
    cells += [{"bytes": FLAC, "path": None}, {"bytes": b"nothing", "path": "bad.flac"}]
    pq.write_table(pa.table({"audio": cells}), tmp_path / "rows.parquet")
    rows = hr.ParquetDataset(tmp_path / "rows.parquet")
    sounds = iter(rows.map(lambda row: audio.decode_audio(row["audio"])))
    for _ in range(3):
        assert_array_equal(next(sounds), expected)
    with pytest.raises(hr.DataError, match=r"bad\.flac"):
        next(sounds)


@pytest.fixture
def folder(tmp_path):
    names = {"no/a.WAV": MIXED[0], "no/notes.txt": b"", "yes/deep/b.flac": FLAC}
    for name, contents in (names | {"yes/c.mp3": by_soundfile(tones(), format="MP3")}).items():
        (path := tmp_path / "sounds" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    return tmp_path / "sounds"


def command(*arguments):
    line = [sys.executable, "-m", "headrace", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, capture_output=True, check=False).stdout)


def test_a_folder_of_classes(folder):
    dataset = hr.AudioFolderDataset(folder)
    assert (dataset.class_names, list(dataset.labels)) == (["no", "yes"], [0, 1, 1])
    report = command("inspect", folder)
    assert (report["format"], report["records"]) == ("audio_folder", 3)
    assert report["samples"][0]["audio"].startswith("<WAV of 0.50 s at 8000 Hz, 1 channel, ")
    assert sorted(report["arguments"]) == ["dir"]
    exec(report["code"], scope := {})
    assert [sound.shape for sound, _ in scope["ds"]] == [(8000, 1), (12_000, 1), (100_000, 1)]


def test_verify_decodes_every_sound(folder, tmp_path):
    (folder / "yes/cut.flac").write_bytes(FLAC[:-999])
    report = command("verify", folder)
    assert (report["records"], report["sounds"], report["bad"]) == (4, 3, 1)
    assert report["problems"][0]["file"].endswith("cut.flac")
    cells = [{"bytes": FLAC, "path": None}, {"bytes": b"nothing", "path": "bad.mp3"}]
    pq.write_table(pa.table({"audio": cells}), tmp_path / "rows.parquet")
    report = command("verify", tmp_path / "rows.parquet")
    assert (report["sounds"], report["bad"]) == (1, 1)


def players(preview):
    sources = re.findall(
        r'<audio controls="" src="data:audio/wav;base64,([^"]+)', preview.to_html()
    )
    return [read(base64.b64decode(source)) for source in sources]


def test_previews_play_sounds_at_their_rates():
    sounds = files(MIXED).map(audio.decode_audio)
    for dataset in (files(MIXED), sounds):
        assert [rate for _, rate in players(dataset.preview())] == [8000, 8000, 8000, 16_000]
    assert_array_equal(players(sounds.take(2).batch(2).preview())[1][0], read(MIXED[1])[0])
    page = sounds.map(audio.fbank).preview().to_html()
    assert (page.count("<img"), page.count("<audio")) == (4, 0)
