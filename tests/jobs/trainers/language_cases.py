"""Tokenizers, chat templates and packed rows, with `transformers` itself."""

import importlib.util
import os
import runpy
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import headrace as hr
from compiler_support import compare, elements, how_it_ran, is_native
from headrace.transformers import Trainer
from places import ROOT
from tokenizing import TEXTS, chat_tokenizer, tokenizer_json

from .support import RANKS

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.skipif(RANKS > 1, reason="is the same on any number of ranks"),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    chat_tokenizer(folder := tmp_path_factory.mktemp("tokenizer"))
    return folder


@pytest.fixture
def chatty(saved):
    return transformers.AutoTokenizer.from_pretrained(saved)


@pytest.fixture
def bert():
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(tokenizer_json("wordpiece")),
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        model_max_length=20,
        pad_token="[PAD]",
        sep_token="[SEP]",
    )


def with_labels(tokenizer, text):
    encoding = tokenizer(text + tokenizer.sep_token, truncation=True, max_length=9)
    encoding["labels"] = encoding.input_ids.copy()
    return encoding


def as_tensors(tokenizer, text):
    encoding = tokenizer(text, padding="max_length", truncation=True, return_tensors="pt")
    return {key: tensor.squeeze(0) for key, tensor in encoding.items()}, encoding["input_ids"][0]


CALLS = [
    lambda tokenizer, text: tokenizer(text),
    lambda tokenizer, text: tokenizer(text, text[:9], truncation=True, padding="max_length"),
    lambda tokenizer, text: tokenizer(text, max_length=12, padding="max_length"),
    lambda tokenizer, text: {**tokenizer(text, return_special_tokens_mask=True), "n": 1},
    lambda tokenizer, text: [*tokenizer.encode(text), tokenizer.sep_token_id],
    lambda tokenizer, text: tokenizer(text, text_target=text[3:], max_length=7),
    lambda tokenizer, text: tokenizer([text, "a"], padding=True, return_tensors="np"),
    lambda tokenizer, text: tokenizer([text, "a"], padding=True, pad_to_multiple_of=8),
    lambda tokenizer, text: tokenizer([text, text])["input_ids"],
    lambda tokenizer, text: hr.text.tokenize([text, ""], tokenizer),
    with_labels,
]


@pytest.mark.parametrize("call", CALLS)
def test_a_tokenizers_calls_run_natively(call, bert):
    bert.padding_side = "left"
    rows = compare(elements(TEXTS), lambda text: call(bert, text))
    assert is_native(rows), how_it_ran(rows)


def test_tensors_from_a_tokenizer(bert):
    rows = elements(TEXTS).map(lambda text: as_tensors(bert, text))
    for (found, ids), text in zip(rows, TEXTS, strict=True):
        torch.testing.assert_close((found, ids), as_tensors(bert, text))
    assert is_native(rows), how_it_ran(rows)


def test_changes_to_a_tokenizer_are_followed(bert):
    rows = elements(TEXTS).map(lambda text: bert(text, truncation=True)["input_ids"])
    for change in (
        lambda: None,
        lambda: bert.add_tokens(["the wheel"]),
        lambda: setattr(bert, "truncation_side", "left"),
        lambda: setattr(bert, "model_max_length", 5),
    ):
        change()
        assert [ids.tolist() for ids in rows] == bert(TEXTS, truncation=True)["input_ids"]


def test_a_batch_of_texts_is_tokenized_and_cached(bert, tmp_path):
    batches = elements(TEXTS).batch(3)
    rows = batches.map(lambda texts: bert(texts.tolist(), padding=True, truncation=True))
    found = [ids.tolist() for row in rows.cache(tmp_path / "ids") for ids in row["input_ids"]]
    assert is_native(rows) and list((tmp_path / "ids").iterdir())
    assert found[:3] == bert(TEXTS[:3], padding=True, truncation=True)["input_ids"]


def test_other_calls_stay_in_python_and_keep_their_own_lengths(bert):
    def encode(n):
        return len(bert("race " * 999, max_length=3 + int(n), return_length=True)["input_ids"])

    rows = hr.Dataset.range(100).map(encode, processes=0)
    assert list(rows) == list(range(3, 103)) and "return_length" in how_it_ran(rows)[0]


TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "gauge",
            "description": "Reads a river's <level> & flow, in m³.",
            "parameters": {
                "type": "object",
                "properties": {
                    "river": {"type": "string", "description": "Its name", "enum": ["Aire", "Åna"]},
                    "hours": {"type": "array", "description": "When", "items": {"type": "number"}},
                },
                "required": ["river"],
            },
        },
    }
]
CALL = {"name": "gauge", "arguments": {"river": "ANSWER-Åna", "hours": [1.5, 2.0], "now": True}}
SYSTEM = {"role": "system", "content": "GIVEN: be brief."}
TURNS = [
    {"role": "user", "content": "GIVEN: what turns the wheel? "},
    {"role": "assistant", "content": "ANSWER: water.\n"},
    {"role": "user", "content": "GIVEN: und 水車?"},
    {"role": "assistant", "content": "ANSWER: the same.", "reasoning_content": "Both are wheels."},
]
WITH_TOOLS = [
    TURNS[0],
    {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": CALL}]},
    {"role": "tool", "name": "gauge", "content": "GIVEN: 3 m"},
    *TURNS[1:],
]
IN_PARTS = [it | {"content": [{"type": "text", "text": it["content"]}]} for it in TURNS]
CONVERSATIONS = [
    (TURNS, None),
    ([SYSTEM, *TURNS[:3]], None),
    ([SYSTEM, *WITH_TOOLS], TOOLS),
    (IN_PARTS, None),
]
TRL = importlib.util.find_spec("trl")
TEMPLATES = sorted(Path(TRL.origin).parent.glob("chat_templates/*.jinja")) if TRL else []
#: There are hundreds, so a few stand for them unless this variable is set.
if "HEADRACE_ALL_TEMPLATES" not in os.environ:
    KINDS = "deepseekv3 gemma3 glm4moe gptoss llama3_1 llava_next phi3 qwen3 qwen3_training"
    TEMPLATES = [path for path in TEMPLATES if path.stem in KINDS.split()]


def text_of(row, tokenizer, is_spoken):
    return tokenizer.decode(row["input_ids"][(row["labels"] >= 0) == is_spoken])


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_the_templates_of_trl(path, chatty):
    chatty.chat_template = template = path.read_text()
    is_marked, compared = "endgeneration" in template, 0
    for messages, tools in CONVERSATIONS:
        try:
            expected = chatty.apply_chat_template(
                messages, tools, return_assistant_tokens_mask=is_marked
            )
        except Exception:
            continue
        if "ANSWER" not in chatty.decode(expected["input_ids"]):
            # The template takes content only as a string, or only in parts.
            continue
        row, compared = hr.text.chat(messages, chatty, tools=tools), compared + 1
        assert chatty.decode(row["input_ids"]) == chatty.decode(expected["input_ids"])
        assert row["input_ids"].tolist() == expected["input_ids"]
        if is_marked:
            assert (row["labels"] >= 0).tolist() == expected["assistant_masks"]
        else:
            assert "GIVEN" not in text_of(row, chatty, True)
            assert "ANSWER" not in text_of(row, chatty, False)
    assert compared


def test_apply_chat_template_runs_natively(chatty):
    def encode(row):
        text = chatty.apply_chat_template(row["messages"], tokenize=False)
        return (
            [*chatty.encode(text), chatty.eos_token_id],
            text,
            chatty.apply_chat_template(row["messages"], add_generation_prompt=True),
        )

    rows = compare(elements({"messages": TURNS[:n] * 3} for n in (1, 2, 4)), encode)
    assert is_native(rows), how_it_ran(rows)


def llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    )


def settings(folder):
    options = {"per_device_train_batch_size": 2, "max_steps": 1, "save_strategy": "no"}
    return transformers.TrainingArguments(folder, use_cpu=True, report_to=[], **options)


DOCUMENTS = [np.random.default_rng(n).integers(1, 50, n, np.uint16) for n in (5, 9, 3, 6, 7)]


@pytest.mark.parametrize("then", [lambda rows: rows, lambda rows: rows.batch(2)])
def test_packed_documents_get_the_logits_that_they_get_alone(then, chatty, tmp_path):
    model, rows = llama(), elements(DOCUMENTS).pack(16, strategy="best_fit")
    trainer = Trainer(model, settings(tmp_path), train_dataset=then(rows), processing_class=chatty)
    model.config.use_cache = True
    logits, _, metrics = trainer.predict(then(rows))
    total = 0
    for row, packed in zip(rows, logits, strict=True):
        for segment in range(1, row["segment_ids"].max() + 1):
            places = row["segment_ids"] == segment
            ids = torch.tensor(row["tokens"][places].tolist())[None]
            alone = model(ids, labels=ids)
            np.testing.assert_allclose(packed[places], alone.logits[0].detach(), atol=1e-6)
            total += alone.loss.item() * (places.sum() - 1)
    assert metrics["test_loss"] == pytest.approx(total / sum(len(it) - 1 for it in DOCUMENTS))
    assert trainer.train().training_loss == pytest.approx(metrics["test_loss"])


def test_a_model_that_would_mix_documents_is_refused(tmp_path):
    config = transformers.BloomConfig(vocab_size=50, hidden_size=16, n_layer=1, n_head=2)
    model = transformers.BloomForCausalLM(config)
    with pytest.raises(hr.PipelineError, match="does not keep packed documents apart"):
        Trainer(model, settings(tmp_path), train_dataset=elements(DOCUMENTS).pack(16)).train()


def test_the_librarys_trainer_with_packed_rows(tmp_path):
    rows = elements(DOCUMENTS).pack(16, strategy="best_fit")

    def loss(kind, data):
        return kind(llama(), settings(tmp_path), train_dataset=data).train().training_loss

    with pytest.raises(hr.PipelineError, match="packed_inputs"):
        loss(transformers.Trainer, rows.to_torch())
    renamed = rows.map(hr.text.packed_inputs).to_torch()
    assert loss(transformers.Trainer, renamed) == pytest.approx(loss(Trainer, rows))


def test_narrow_ids_reach_the_loss(tmp_path):
    rows = elements(DOCUMENTS).map(lambda ids: {"input_ids": ids[:3], "labels": np.int32(ids[:3])})
    assert (
        Trainer(llama(), settings(tmp_path), train_dataset=rows.batch(2)).train().training_loss > 0
    )


def test_the_example_learns_and_resumes(saved, tmp_path):
    main = runpy.run_path(str(ROOT / "examples/fine_tune_chat.py"))["main"]

    def run(name, steps):
        return main(
            ["--quick", f"--model={saved}", f"--output={tmp_path / name}", f"--steps={steps}"]
        )

    whole, _ = run("whole", 8), run("broken", 3)
    assert run("broken", 8) == pytest.approx(whole) and whole[-1] < whole[0] - 1
