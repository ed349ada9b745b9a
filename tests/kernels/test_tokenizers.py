"""The kinds of tokenizer, and pairs, words and offsets, against the libraries themselves."""

import io
import itertools
import json
import pickle
import random
from pydoc_data.topics import topics

import numpy as np
import pytest
import sentencepiece
import tokenizers

import headrace as hr
from compiler_support import compare, elements, is_native
from tokenizing import CORPUS, TEXTS, tokenizer_json

ALL_FIELDS = {
    "return_mask": "attention_mask",
    "return_token_type_ids": "type_ids",
    "return_special_tokens_mask": "special_tokens_mask",
    "return_offsets_mapping": "offsets",
    "return_word_ids": "word_ids",
}


def make(kind):
    return tokenizers.Tokenizer.from_str(tokenizer_json(kind))


def assert_as(encoding, *arguments, **options):
    """`tokenize` gives the fields of `encoding`, whether or not offsets are among them."""
    for fields in (ALL_FIELDS, [*ALL_FIELDS][:3], ["return_word_ids"]):
        arrays = hr.text.tokenize(*arguments, **options, **dict.fromkeys(fields, True))
        for name, array in zip(["ids", *map(ALL_FIELDS.get, fields)], arrays, strict=True):
            expected = [-1 if it is None else it for it in getattr(encoding, name)]
            assert array.tolist() == np.array(expected, int).tolist(), name


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_pairs_are_cut_and_padded_as_the_library_does(kind):
    ours, reference, rng = make(kind), make(kind), random.Random(0)
    for text, pair in itertools.product(TEXTS, [None, *TEXTS]):
        length, side = rng.randrange(4, 40), rng.choice(["left", "right"])
        specials = rng.random() < 0.7
        reference.enable_truncation(length, direction=side)
        reference.enable_padding(length=length, direction=side, pad_id=1)
        options = {"max_length": length, "truncation_side": side, "padding_side": side}
        options |= {"pad": True, "pad_id": 1, "add_special_tokens": specials}
        expected = reference.encode(text, pair, add_special_tokens=specials)
        assert_as(expected, text, ours, text_pair=pair, **options)


def test_cutting_only_one_text_of_a_pair():
    ours, reference = make("wordpiece"), make("wordpiece")
    reference.enable_truncation(12, strategy="only_second")
    options = {"text_pair": CORPUS, "max_length": 12}
    expected = reference.encode("the wheel", CORPUS)
    assert_as(expected, "the wheel", ours, truncation="only_second", **options)
    with pytest.raises(hr.DataError, match="cutting only one"):
        hr.text.tokenize("the wheel", ours, truncation="only_first", **options)
    with pytest.raises(hr.DataError, match=r"text_pair has \(\)"):
        hr.text.tokenize(["a", "b"], ours, text_pair="c")


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_words(kind):
    tokenizer, words = make(kind), ["Über", "the", "", "mill-race", "turning"]
    expected = tokenizer.encode(words, words[:2], is_pretokenized=True)
    assert_as(expected, words, tokenizer, text_pair=words[:2], is_split_into_words=True)
    batch = hr.text.tokenize([words, words], tokenizer, is_split_into_words=True)
    assert batch.tolist() == [tokenizer.encode(words, is_pretokenized=True).ids] * 2


@pytest.mark.parametrize("kind", ["metaspace", "trimmed", "prepended"])
def test_offsets_through_normalizers(kind):
    normalizers, splitters = tokenizers.normalizers, tokenizers.pre_tokenizers
    if kind == "trimmed":
        tokenizer = make("bpe")
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.pre_tokenizer = splitters.ByteLevel(add_prefix_space=True)
        tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("a", 1), ("b", 2))
    else:
        pieces = ["<unk>", "▁", "▁the", "▁wheel", "ing", *"abcdefghilnrstuwü"]
        tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(it, -1) for it in pieces], 0))
        steps = [normalizers.NFKC(), normalizers.Lowercase(), normalizers.Strip()]
        steps += [normalizers.Replace(tokenizers.Regex(" {2,}"), " ")]
        if kind == "metaspace":
            tokenizer.pre_tokenizer = splitters.Metaspace()
        else:
            steps += [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.add_special_tokens([tokenizers.AddedToken("<mask>", lstrip=True)])
    rng = random.Random(0)
    parts = [*CORPUS.split()[:6], " ", " ", "  ", "\n", "Ü", "u\u0308", "\ufb01", "水車", "<mask>"]
    for text in ("".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(100)):
        assert_as(tokenizer.encode(text), text, tokenizer)


def test_remembered_words_stay_right_as_the_table_grows_and_is_emptied():
    rng, tokenizer = random.Random(0), make("bpe")
    words = ["".join(rng.choices("the水\0", k=rng.randrange(1, 20))) for _ in range(3000)]
    text = " ".join(rng.choices(words, k=9000)) + "[SEP]" + " " * 300
    # Words that never come again fill the store of long encodings.
    letters = np.random.default_rng(0).integers(97, 123, (90_000, 15), np.uint8)
    letters[:, 0] = ord(" ")
    expected = tokenizer.encode(text).ids
    for _ in range(2):
        assert hr.text.tokenize(text, tokenizer).tolist() == expected
        hr.text.tokenize(letters.tobytes(), tokenizer)


def test_an_object_runs_natively_and_its_changes_are_followed():
    tokenizer = make("wordpiece")

    def encode(text):
        fields = hr.text.tokenize(text, tokenizer, text_pair=text, return_offsets_mapping=True)
        return fields, tokenizer.encode(text).ids

    rows = compare(elements(TEXTS), encode)
    assert is_native(rows)
    tokenizer.add_tokens(["the wheel"])
    tokenizer.enable_truncation(9)
    for copy in (rows, pickle.loads(pickle.dumps(rows))):
        assert [ids.tolist() for _, ids in copy] == [tokenizer.encode(text).ids for text in TEXTS]


def test_a_folder_has_the_settings_of_transformers(tmp_path):
    stale = make("wordpiece")
    stale.enable_truncation(5)
    stale.save(str(tmp_path / "tokenizer.json"))
    config = {"padding_side": "left", "pad_token": {"content": "[SEP]"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    empty, whole = hr.text.tokenize(["", CORPUS], tmp_path).tolist()
    assert whole == make("wordpiece").encode(CORPUS).ids and empty[-4:] == [3, 3, 2, 3]


LLAMA_LIKE = {
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
    "byte_fallback": True,
}


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
@pytest.mark.parametrize(
    "settings",
    [{"user_defined_symbols": ["<sep>"], "pad_id": 3}, LLAMA_LIKE, {"add_dummy_prefix": False}],
)
def test_sentencepiece(kind, settings, tmp_path):
    lines, model = topics["assignment"].splitlines(), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type=kind,
        vocab_size=500,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **settings,
    )
    (tmp_path / "tokenizer.model").write_bytes(model.getvalue())
    reference = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    odd = [
        " ",
        "a <sep>b<sep> c ",
        "<s>x</s><unk>",
        "\ufb01ne \u2460\u00a0e\u0301",
        " " * 9 + "x  ",
    ]
    texts = [*TEXTS, *odd, *topics["calls"].split("\n\n")]
    for tokenizer in (tmp_path / "tokenizer.model", tmp_path, reference):
        found = [hr.text.tokenize(text, tokenizer).tolist() for text in texts]
        assert found == reference.encode(texts)
    _, offsets = hr.text.tokenize("the target", reference, return_offsets_mapping=True)
    assert "".join("the target"[start:end] for start, end in offsets) == "the target"


def test_bad_tokenizers_and_bad_text(tmp_path):
    (tmp_path / "cut.model").write_bytes(b"\n\x0e\n\x05<unk>\x15\x00\xff")
    with pytest.raises(hr.DataError, match=r"cut\.model: not a tokenizer.*SentencePiece model"):
        hr.text.tokenize("a", tmp_path / "cut.model")
    with pytest.raises(hr.WrongTypeError, match="dict is no tokenizer"):
        hr.text.tokenize("a", {})
    tokenizer = make("wordpiece")
    for texts in (["a", "b\ud83d"], [["a"], ["a", "b\ud83d"]]):
        with pytest.raises(hr.DataError, match="lone surrogate") as caught:
            list(elements(texts).map(lambda text: hr.text.tokenize(text, tokenizer)))
        assert "element 1" in str(caught.value) + str(getattr(caught.value, "__notes__", ""))
    (tmp_path / "rows.jsonl").write_text('{"text": "a"}\n{"text": "b\\ud83d"}\n')
    with pytest.raises(hr.DataError, match=r"line 2.*lone surrogate"):
        list(
            hr.JsonLinesDataset(tmp_path / "rows.jsonl").map(
                lambda row: hr.text.tokenize(row["text"], tokenizer)
            )
        )
