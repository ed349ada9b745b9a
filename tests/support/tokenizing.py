"""Small tokenizers, made on the spot."""

import collections
import itertools
import json

CORPUS = (
    "The river turns the wheel, and the wheel turns the stones. "
    "Water that reaches the mill runs down the race; water that leaves it joins the river again."
)
TEXTS = [CORPUS, "the wheel", "", "  Über   die Mühle 水車!", "a[SEP]b\n\tturning", "race " * 40]
SPECIALS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]"]


def train_merges(words, count):
    """Byte-pair training: joins the commonest neighbours, `count` times."""
    words, merges = [list(word) for word in words], []
    for _ in range(count):
        pairs = collections.Counter(pair for word in words for pair in itertools.pairwise(word))
        merges.append(pairs.most_common(1)[0][0])
        for word in words:
            for at in reversed(range(len(word) - 1)):
                if tuple(word[at : at + 2]) == merges[-1]:
                    word[at : at + 2] = ["".join(merges[-1])]
    return merges


def tokenizer_json(kind, **settings):
    """A byte-level BPE as GPT-2 has, or a WordPiece as BERT has, trained on the corpus."""
    if kind == "bpe":
        merges = train_merges(["Ġ" + word for word in CORPUS.split()], 30)
        alphabet = [chr(c) for c in (*range(33, 127), *range(161, 173), *range(174, 324))]
        pieces = ["[SEP]", *alphabet, *map("".join, merges)]
        model = {"type": "BPE", "merges": merges}
        split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
        parts = {"pre_tokenizer": split | {"use_regex": True}}
    else:
        merges = train_merges(CORPUS.lower().split(), 30)
        stems = [*sorted(set(CORPUS.lower()) - {" "}), *map("".join, merges)]
        pieces = [*SPECIALS, *stems, *("##" + stem for stem in stems)]
        model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
        model["max_input_chars_per_word"] = 100
        cleaning = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
        parts = {
            "normalizer": {"type": "BertNormalizer", "strip_accents": None, **cleaning},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        }
    vocab = {piece: at for at, piece in enumerate(dict.fromkeys(pieces))}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": vocab[s], "content": s, "special": True, **flags} for s in SPECIALS if s in vocab
    ]
    unset = ["truncation", "padding", "normalizer", "post_processor", "decoder"]
    whole = {"version": "1.0", **dict.fromkeys(unset), "added_tokens": added, **parts, **settings}
    return json.dumps(whole | {"model": model | {"vocab": vocab}})


CHATML = """\
{% for message in messages %}
<|start|>{{ message.role }}
{{ message.content | trim }}
{%- for call in message.tool_calls %}{{ call | tojson }}{% endfor %}<|end|>
{% endfor %}
{% if add_generation_prompt %}<|start|>assistant
{% endif %}"""


def chat_tokenizer(folder):
    """Saves a byte-level tokenizer with a chat template in `folder`, and returns its object."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json("bpe"))
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|start|>", "<|end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<|start|>"}
    config |= {"eos_token": "<|end|>", "pad_token": "[SEP]", "chat_template": CHATML}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer
