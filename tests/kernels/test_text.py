"""`hr.text`, against Python's own string methods and the `tokenizers` package."""

import itertools
import os
import random

import numpy as np
import pytest
import tokenizers

import headrace as hr
from headrace._kernel import apply
from tokenizing import CORPUS, TEXTS, tokenizer_json


def objects(items):
    return np.array(items, dtype=object)


@pytest.fixture
def save(tmp_path):
    def save(kind, **settings):
        path = tmp_path / "tokenizer.json"
        path.write_text(tokenizer_json(kind, **settings))
        return path, tokenizers.Tokenizer.from_file(str(path))

    return save


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_tokenize_agrees_with_the_library(save, kind):
    path, reference = save(kind)
    for text, specials in itertools.product(TEXTS, (True, False)):
        expected = list(reference.encode(text, add_special_tokens=specials).ids)
        for spelling in (text, text.encode()):
            ids = hr.text.tokenize(spelling, path, add_special_tokens=specials)
            assert (ids.dtype, ids.tolist()) == (np.int32, expected)
        reference.enable_truncation(9)
        cut = reference.encode(text)
        reference.no_truncation()
        assert hr.text.tokenize(text, path, max_length=9).tolist() == list(cut.ids)
    assert len(hr.text.tokenize(CORPUS, path)) < len(CORPUS) / 2


def test_a_batch_is_padded(save):
    path, reference = save("wordpiece")
    rows = [list(reference.encode(text).ids) for text in TEXTS]
    ids, mask = hr.text.tokenize(objects(TEXTS).reshape(2, 3), path, return_mask=True)
    width = max(map(len, rows))
    assert ids.shape == mask.shape == (2, 3, width)
    assert ids.reshape(6, -1).tolist() == [row + [1] * (width - len(row)) for row in rows]
    assert mask.sum(-1).ravel().tolist() == list(map(len, rows))
    fixed = hr.text.tokenize("", path, max_length=4, pad=True, pad_id=9, dtype=np.uint8)
    assert (fixed.dtype, fixed.tolist()) == (np.uint8, [2, 3, 9, 9])


@pytest.mark.parametrize("strategy", ["BatchLongest", {"Fixed": 13}])
def test_the_files_own_settings_apply(save, strategy):
    padding = {"strategy": strategy, "direction": "Left", "pad_to_multiple_of": 4, "pad_id": 1}
    truncation = {"max_length": 10, "direction": "Left", "strategy": "LongestFirst", "stride": 0}
    padding |= {"pad_type_id": 0, "pad_token": "[PAD]"}
    path, reference = save("wordpiece", padding=padding, truncation=truncation)
    for text in TEXTS:
        expected = reference.encode(text)
        ids, mask = hr.text.tokenize(text, path, return_mask=True)
        assert (ids.tolist(), mask.tolist()) == (list(expected.ids), list(expected.attention_mask))


def test_a_tokenizer_is_loaded_again_only_when_its_file_changes(save):
    path, _ = save("wordpiece")
    first, status = hr.text.tokenize(CORPUS, path), path.stat()
    path.write_bytes(b"?" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hr.text.tokenize(CORPUS, path).tolist() == first.tolist()
    _, reference = save("bpe")
    assert hr.text.tokenize(CORPUS, path).tolist() == list(reference.encode(CORPUS).ids)


def test_tokenize_errors(save, tmp_path):
    path, _ = save("bpe")
    for text, options, message in [
        (["a", "a b c"], {}, "Pass pad_id"),
        ("a", {"pad": True}, "needs a max_length"),
        ("a", {"dtype": np.uint8}, "uint8 cannot hold"),
        ("a", {"max_length": 0}, "leaves no room"),
        (b"\xff", {}, "not text"),
        (3, {}, "expected a string"),
    ]:
        with pytest.raises(hr.Error, match=message):
            hr.text.tokenize(text, path, **options)
    with pytest.raises(FileNotFoundError, match=r"absent\.json"):
        hr.text.tokenize("a", tmp_path / "absent.json")
    (tmp_path / "empty").mkdir()
    with pytest.raises(hr.Error, match="holds no tokenizer"):
        hr.text.tokenize("a", tmp_path / "empty")
    path.write_text(path.read_text()[:500])
    with pytest.raises(hr.DataError, match=r"tokenizer\.json: not a tokenizer"):
        hr.text.tokenize("a", path)


def test_lookup(tmp_path):
    words, path = ["cat", "dög", "eel"], tmp_path / "words.txt"
    path.write_bytes("\r\n".join([*words, ""]).encode("utf-8-sig"))
    for vocabulary in (words, np.array(words), {"cat": 0, "dög": 1, "eel": 2}, path, str(path)):
        assert hr.text.lookup("cat", vocabulary) == 0
        ids = hr.text.lookup([["dög".encode()], [b"fox"]], vocabulary, default=-1)
        assert (ids.dtype, ids.tolist()) == (np.int64, [[1], [-1]])
        unknown = hr.text.lookup("fox", vocabulary, num_oov_buckets=50)
        assert unknown == 3 + hr.text.hash_bucket("fox", 50)
        with pytest.raises(KeyError, match='"fox" is not in the vocabulary'):
            hr.text.lookup("fox", vocabulary)
    assert hr.text.lookup(np.array([30, -1], np.int8), [-1, 20, 30]).tolist() == [2, 0]
    with pytest.raises(hr.DataError, match="both entry 0 and entry 2"):
        hr.text.lookup("a", ["a", "b", "a"])
    with pytest.raises(hr.PipelineError, match="exclude each other"):
        hr.text.lookup("a", ["a"], default=0, num_oov_buckets=1)


def test_split_agrees_with_python():
    rng = random.Random(0)
    for _ in range(1500):
        text = "".join(
            rng.choices("ab,, \t\n\x0b\x1c\x85\u00a0\u3000\u200bé\0", k=rng.randrange(12))
        )
        sep, maxsplit = rng.choice([None, None, ",", ",,", "é"]), rng.choice([-1, 0, 1, 3])
        assert hr.text.split(text, sep, maxsplit).tolist() == text.split(sep, maxsplit)
        expected = text.encode().split(sep and sep.encode(), maxsplit)
        assert hr.text.split(text.encode(), sep, maxsplit).tolist() == expected


def test_split_of_a_batch():
    assert hr.text.split(["a b", "c d"]).tolist() == [["a", "b"], ["c", "d"]]
    assert hr.text.split([b"a", b"c d"], fill="").tolist() == [[b"a", b""], [b"c", b"d"]]
    with pytest.raises(hr.DataError, match="2 parts and another 1"):
        hr.text.split(["a", "c d"])
    with pytest.raises(hr.PipelineError, match="sep is empty"):
        hr.text.split("a", "")
    with pytest.raises(hr.DataError, match="not text"):
        hr.text.split("é", b"\xa9")


def test_to_number():
    rng = np.random.default_rng(0)
    texts = [str(x) for x in rng.normal(size=300) * 10.0 ** rng.integers(-40, 40, 300)]
    texts += [" 1\r\n", "+.5", "5.", "-0", "1E3", "inf", "-Infinity", "NaN"]
    for dtype in (np.float16, np.float32, np.float64):
        with np.errstate(over="ignore"):
            expected = np.array([float(text) for text in texts]).astype(dtype)
        np.testing.assert_array_equal(hr.text.to_number(texts, dtype), expected, strict=True)
    for dtype in (np.int8, np.uint16, np.int64, np.uint64):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        assert hr.text.to_number([b"%d" % least, b" +%d" % most], dtype).tolist() == [least, most]
        for bad in (str(least - 1), str(most + 1), "1.5", "1,000", "x"):
            with pytest.raises(hr.DataError, match=f'"{bad}" is no {np.dtype(dtype)} number'):
                hr.text.to_number(bad, dtype, default=0)
    assert np.isnan(hr.text.to_number(" ", default=np.nan))
    assert hr.text.to_number("", np.int32, default=-1) == -1
    with pytest.raises(hr.DataError, match="Pass default="):
        hr.text.to_number("")


def test_hash_bucket_never_changes():
    # From tf.strings.to_hash_bucket_fast, at a length for each branch of the hash.
    pinned = {
        0: 1699943623,
        3: 1759339218,
        7: 1798783135,
        16: 429284247,
        32: 269591,
        64: 349351111,
        65: 332726671,
        300: 1152312998,
    }
    keys = [(CORPUS * 3)[:length] for length in pinned]
    assert hr.text.hash_bucket(keys, 2**31 - 1).tolist() == list(pinned.values())
    block = bytes.fromhex(
        "b3b64716b850d0ffd5e62ec3c5fe7a7b5a2e1ebee7d621113b12df2d9cd35977735281fca7e8ad6b0dfb23"
        "cf90f26891a7afdf1dfeba0cbe92121be4c7c485ea880e254a5169f6cd8e78457902c749a5094ea023232b"
        "0983c7a46d72e001f57f2ea0dcd1801d2b338d1ec99019910eb88643fc127b9729a6f0f6e651d1fb2f4e"
    )
    assert hr.text.hash_bucket(block, 2**62 + 1) == 515096188788989030
    assert hr.text.hash_bucket("é", 1000) == hr.text.hash_bucket("é".encode(), 1000)
    for number in (np.int8(-7), np.uint64(2**64 - 1)):
        assert hr.text.hash_bucket(number, 10**9) == hr.text.hash_bucket(str(number), 10**9)
    with pytest.raises(hr.PipelineError, match="num_buckets"):
        hr.text.hash_bucket("a", 0)
    with pytest.raises(TypeError, match="strings or integers"):
        hr.text.hash_bucket(1.5, 10)


def test_strings_broadcast_and_compare_as_text():
    left, right = objects([["a"], ["b"], [b"a"]]), objects(["a", b"a", ""])
    assert apply("text_equal", left, right).tolist() == [[1, 1, 0], [0, 0, 0], [1, 1, 0]]


def test_in_a_pipeline(save):
    path = str(save("wordpiece")[0])
    names = ["cat", "dog"]

    def parse(name, weight, note):
        return (
            hr.text.lookup(name, names),
            hr.text.to_number(weight, default=-1),
            hr.text.hash_bucket(weight, 99),
            hr.text.hash_bucket(hr.text.split(note, " ", 1), 99),
            hr.text.tokenize(note, path, max_length=6, pad=True),
        )

    rows = [(names[at % 2], f"{at / 4 or ''}", f"the {'wheel ' * (at % 5)}") for at in range(300)]
    source = hr.Dataset.from_tensor_slices(tuple(map(list, zip(*rows, strict=True))))
    found = next(iter(source.map(parse, native=True).batch(300)))
    for column, parts in zip(found, zip(*itertools.starmap(parse, rows), strict=True), strict=True):
        np.testing.assert_array_equal(column, np.stack(parts), strict=True)
