"""Decoding, against soundfile and FFmpeg, and what bad files come to."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as hr
from headrace.audio import decode_audio, encode_wav, info
from servers import web  # noqa: F401
from sounds import by_ffmpeg, by_soundfile, read, read_by_ffmpeg, tones

PCM = ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
LOSSLESS = [
    *(("WAV", subtype) for subtype in [*PCM, "PCM_U8", "IMA_ADPCM", "MS_ADPCM"]),
    *(("FLAC", subtype) for subtype in ["PCM_S8", "PCM_16", "PCM_24"]),
    *(("AIFF", subtype) for subtype in ["PCM_16", "PCM_24", "FLOAT"]),
    *[("WAVEX", "PCM_24"), ("WAVEX", "FLOAT"), ("RF64", "PCM_16")],
    *[("NIST", "PCM_16"), ("NIST", "ULAW")],
]
LOSSY = [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")]
CONTAINERS = [
    ("mp4", "aac", {}),
    ("mp4", "aac", {"video": "libx264"}),
    ("mp4", "aac", {"video": "libvpx-vp9"}),
    ("mp4", "aac", {"movflags": "frag_keyframe+empty_moov+delay_moov", "piped": True}),
    ("mp4", "aac", {"video": "libx265"}),
    ("mp4", "aac", {"video": "libx265", "movflags": "frag_keyframe+empty_moov+delay_moov"}),
    ("matroska", "libopus", {"video": "libx265"}),
    ("mov", "aac", {"video": "mpeg4"}),
    ("mov", "pcm_s16le", {}),
    ("ipod", "alac", {}),
    ("mp4", "flac", {}),
    ("mp4", "libopus", {}),
    ("mp4", "libmp3lame", {}),
    ("matroska", "aac", {"video": "libx264"}),
    ("matroska", "flac", {}),
    ("matroska", "libmp3lame", {}),
    ("matroska", "vorbis", {}),
    ("webm", "libopus", {"video": "libvpx-vp9"}),
    ("webm", "libopus", {"piped": True}),
    ("ogg", "libopus", {}),
    ("ogg", "flac", {}),
    ("mp3", "libmp3lame", {}),
    ("flac", "flac", {"piped": True}),
    ("wav", "pcm_s16le", {"piped": True}),
]


def one_of_each(samples=70_000):
    sound = tones(samples, 2, 48_000)
    kinds = [("WAV", "PCM_16"), ("WAV", "IMA_ADPCM"), ("AIFF", None), ("FLAC", None), *LOSSY]
    files = {
        f"{kind} {subtype}": by_soundfile(sound, 48_000, kind, subtype) for kind, subtype in kinds
    }
    return files | {
        "mp4": by_ffmpeg(sound, 48_000, "mp4", "aac"),
        "adts": by_ffmpeg(sound, 48_000, "adts", "aac"),
        "webm": by_ffmpeg(sound, 48_000, "webm", "libopus"),
        "bare mp3": by_ffmpeg(sound, 48_000, "mp3", "libmp3lame", write_xing="0"),
    }


FILES = one_of_each()


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(("kind", "subtype"), LOSSLESS)
def test_lossless_files_equal_soundfiles(kind, subtype, channels):
    contents = by_soundfile(tones(9001, channels), 22_050, kind, subtype)
    sound = decode_audio(contents)
    assert sound.dtype == np.float32
    assert_array_equal(sound, read(contents)[0])
    found = info(contents)
    assert (found["num_samples"], found["channels"], found["sample_rate"]) == (*sound.shape, 22_050)


@pytest.mark.parametrize(
    ("samples", "channels", "rate"), [(30_001, 1, 16_000), (50_000, 2, 48_000), (700, 1, 8000)]
)
@pytest.mark.parametrize(("kind", "subtype"), LOSSY)
def test_lossy_files_equal_soundfiles_without_delay(kind, subtype, samples, channels, rate):
    contents = by_soundfile(tones(samples, channels, rate), rate, kind, subtype)
    assert (info(contents)["num_samples"], info(contents)["sample_rate"]) == (samples, rate)
    assert_allclose(decode_audio(contents), read(contents)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "subtype"), [("WAV", None), ("FLAC", None), ("OGG", "OPUS")])
def test_six_channels_keep_soundfiles_order(kind, subtype):
    contents = by_soundfile(tones(9000, 6), 48_000, kind, subtype)
    assert_allclose(decode_audio(contents), read(contents)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("container", "codec", "options"), CONTAINERS, ids=str)
def test_containers_give_the_sound_in_its_place(container, codec, options):
    sound = tones(30_000, 2, 48_000)
    contents = by_ffmpeg(sound, 48_000, container, codec, **options)
    found = decode_audio(contents)
    # These files need not state their padding.
    spare = 2048 if (container == "matroska" and codec != "libopus") or "movflags" in options else 0
    assert len(sound) <= len(found) <= len(sound) + spare
    assert info(contents)["num_samples"] == len(found)
    # One sample of delay would give about 0.02.
    assert np.std(found[: len(sound)] - read_by_ffmpeg(contents)[: len(sound)]) < 0.008


def test_real_speech_equals_soundfiles(samples):
    for path in sorted(samples.glob("corpus/audio/librispeech/*.flac"))[:8]:
        assert_array_equal(decode_audio(path), read(path.read_bytes())[0])


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("rate", [None, 16_000])
def test_a_part_equals_that_part_of_the_whole(name, rate):
    contents, rng = FILES[name], np.random.default_rng(0)
    whole, own = decode_audio(contents, rate), rate or 48_000
    # Opus carries state from the start of the file.
    tolerance = 1e-4 if name in ("OGG OPUS", "webm") else 0
    for start in [0, 1, len(whole) - 1, *rng.integers(len(whole), size=4)]:
        part = decode_audio(contents, rate, offset=start / own, duration=1500 / own)
        assert_allclose(part, whole[start : start + 1500], atol=tolerance, rtol=0)


def test_a_long_file_is_read_in_parts_from_its_path(tmp_path):
    sound = np.random.default_rng(0).uniform(-1, 1, (400_000, 2))
    for kind in ("WAV", "FLAC"):
        (path := tmp_path / kind).write_bytes(contents := by_soundfile(sound, format=kind))
        whole = read(contents)[0]
        assert_array_equal(decode_audio(path), whole)
        assert_array_equal(decode_audio(str(path), offset=20, duration=1), whole[320_000:336_000])


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_part_of_a_remote_file_fetches_little(kind, web):  # noqa: F811
    sound = np.random.default_rng(0).uniform(-1, 1, (1_500_000, 2))
    web.files["/long"] = contents = by_soundfile(sound, format=kind)
    part = decode_audio(f"{web.url}/long", offset=40, duration=1)
    assert_array_equal(part, read(contents)[0][640_000:656_000])
    ranges = [get.headers["Range"].removeprefix("bytes=").split("-") for get in web.seen]
    assert sum(int(last) - int(first) for first, last in ranges) < len(contents) / 4


def test_segments_of_a_long_mp3_do_not_each_read_all_of_it(web, tmp_path):  # noqa: F811
    def long_mp3(seed):
        sound = np.random.default_rng(seed).uniform(-0.5, 0.5, (44_100, 2))
        second = by_soundfile(sound, 44_100, "MP3", compression_level=0, bitrate_mode="CONSTANT")
        return second * 30

    web.files["/long"] = contents = long_mp3(0)
    for offset in range(20):
        part = decode_audio(f"{web.url}/long", offset=offset, duration=0.1)
        assert_array_equal(part, decode_audio(contents, offset=offset, duration=0.1))
    ranges = [get.headers["Range"].removeprefix("bytes=").split("-") for get in web.seen]
    assert sum(int(last) - int(first) for first, last in ranges) < 5 * len(contents)

    for contents in map(long_mp3, range(2)):
        (path := tmp_path / "replaced.mp3").write_bytes(contents)
        for _ in range(3):
            assert_array_equal(decode_audio(path, duration=1), decode_audio(contents, duration=1))


def test_files_as_people_save_them():
    sound = tones()
    wav, flac = by_soundfile(sound), by_soundfile(sound, format="FLAC")
    clean, mp3 = decode_audio(wav), by_soundfile(sound, format="MP3")
    first, last = b"ID3\3\0\0\0\0\1\0" + b"\xff\xfb" * 64, b"TAG" + b"\xff\xfb\x90" * 41 + b"\0\0"
    unfinished = wav[:4] + bytes(4) + wav[8:40] + bytes(4) + wav[44:]
    odd_chunk = wav[:36] + b"junk" + struct.pack("<I", 3) + b"abc\0" + wav[36:]
    for contents in (unfinished, odd_chunk, wav + last, by_soundfile(sound, endian="BIG")):
        assert_array_equal(decode_audio(contents), clean)
    for bare in (flac, mp3):
        assert_array_equal(decode_audio(first + bare + last), decode_audio(bare))
    assert_array_equal(decode_audio(bytes(100) + mp3), decode_audio(mp3))
    assert len(decode_audio(mp3 + mp3)) > 2 * len(sound)


def test_channels_are_averaged_or_repeated():
    stereo = decode_audio(contents := by_soundfile(tones(500, 2)))
    assert_array_equal(decode_audio(contents, channels=1), stereo.mean(axis=1, keepdims=True))
    mono = decode_audio(contents := by_soundfile(tones(500)))
    assert_array_equal(decode_audio(contents, channels=2), np.repeat(mono, 2, axis=1))
    with pytest.raises(hr.DataError, match="cannot make 2 channels of 6"):
        decode_audio(by_soundfile(tones(500, 6)), channels=2)


@pytest.mark.parametrize(
    ("subtype", "step"), [("PCM_16", 2**-15), ("PCM_24", 2**-23), ("FLOAT", 0)]
)
def test_encode_wav_is_read_by_soundfile(subtype, step):
    sound = 3 * tones(333, 3)
    found, rate = read(encode_wav(sound, 11_025, subtype))
    assert rate == 11_025
    assert_allclose(found, np.clip(sound, -1, 1) if step else sound, atol=step, rtol=0)
    assert read(encode_wav(decode_audio(by_soundfile(sound, 8000))))[1] == 8000
    with pytest.raises(hr.DataError, match="sample rate is not known"):
        encode_wav(sound)


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_an_error_that_names_it(name, tmp_path):
    contents = FILES[name]
    for size in (0, 3, 30, len(contents) // 2 + 1, len(contents) * 9 // 10 + 1):
        (path := tmp_path / "cut.snd").write_bytes(contents[:size])
        with pytest.raises(hr.DataError, match=r"cut\.snd"):
            decode_audio(hr.io.read_file(path))


@pytest.mark.parametrize("name", ["FLAC None", "OGG VORBIS", "MP3 None"])
def test_lost_bytes_are_an_error(name):
    kind, subtype = name.split()
    contents = by_soundfile(tones(200_000), 16_000, kind, None if subtype == "None" else subtype)
    middle = len(contents) // 2
    with pytest.raises(hr.DataError, match=r"damaged|cut"):
        decode_audio(contents[:middle] + bytes(2000) + contents[middle + 2000 :])


@pytest.mark.parametrize("name", FILES)
def test_changed_bytes_give_a_sound_or_an_error(name):
    rng = np.random.default_rng(0)
    for _ in range(25):
        contents = np.frombuffer(FILES[name], np.uint8).copy()
        contents[rng.integers(-700, 200, 3)] = rng.integers(256, size=3)
        try:
            sound = decode_audio(contents.tobytes(), duration=0.1)
        except (hr.DataError, hr.LimitError):
            continue
        assert sound.shape[1] == info(contents.tobytes())["channels"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not sound in a known format"),
        (by_soundfile(np.zeros(0)), "no samples"),
        (by_soundfile(tones(), subtype="GSM610"), "not supported"),
        (by_soundfile(tones(999, 6), format="OGG"), "other than mono or stereo"),
        (by_ffmpeg(None, 0, "mp4", None, video="libx264"), "no sound stream"),
        (by_ffmpeg(None, 0, "matroska", None, video="libx264"), "no sound stream"),
        (by_ffmpeg(tones(9000, 2), 48_000, "matroska", "ac3"), "not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_sound_says_so(contents, message):
    with pytest.raises(hr.DataError, match=message):
        decode_audio(contents)


def test_an_offset_past_the_end_is_an_error():
    with pytest.raises(hr.DataError, match=r"offset 2 s is past the end, at 0\.750 s"):
        decode_audio(by_soundfile(tones()), offset=2)


def test_a_length_that_the_file_cannot_hold_is_an_error():
    flac = bytearray(by_soundfile(tones(), format="FLAC"))
    flac[22] = 64  # The length is now 19 hours.
    with pytest.raises(hr.DataError, match="cut short"):
        info(bytes(flac))


@pytest.mark.parametrize(("name", "limit"), [("sound_seconds", 1), ("decompressed_bytes", 99_999)])
def test_limits_refuse_long_sounds(name, limit):
    before = hr.set_limits()
    hr.set_limits(**{name: limit})
    try:
        for contents in FILES.values():
            with pytest.raises(hr.LimitError, match=name):
                decode_audio(contents)
    finally:
        hr.set_limits(**before)
