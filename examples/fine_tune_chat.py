"""Fine-tunes SmolLM2 on packed conversations through Hugging Face's `Trainer`.

The loss covers only the assistant's words. A second run with more `--steps` goes on from the last
checkpoint, with the batches of an unbroken run. It also runs on several ranks under `torchrun`. By
default the conversations are made up, and teach the model one way to answer sums.
"""

import argparse
import json
from pathlib import Path

import torch
import transformers

import headrace as hr
from headrace.transformers import Trainer


def write_conversations(path):
    with open(path, "w") as file:
        for a in range(40):
            messages = []
            for b in range(40):
                messages += [
                    {"role": "user", "content": f"What is {a} plus {b}?"},
                    {"role": "assistant", "content": f"By my count, that makes {a + b}."},
                ]
                if (a + b) % 3 == 0:
                    print(json.dumps({"messages": messages}), file=file)
                    messages = []


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny model with random weights")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", help='JSON Lines with a list of "messages" in each row')
    parser.add_argument("--output", type=Path, default=Path("fine-tuned"))
    parser.add_argument("--length", type=int, default=256, help="tokens in each row")
    parser.add_argument("--steps", type=int, default=10)
    args = parser.parse_args(arguments)
    args.output.mkdir(parents=True, exist_ok=True)
    transformers.set_seed(0)

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    if args.quick:
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
        config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
        model = transformers.LlamaForCausalLM(config)
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype="float32")

    settings = transformers.TrainingArguments(
        args.output,
        max_steps=args.steps,
        per_device_train_batch_size=1,
        learning_rate=1e-2 if args.quick else 1e-4,
        lr_scheduler_type="constant",
        optim="adafactor",  # It needs half the memory of AdamW.
        logging_steps=1,
        save_total_limit=1,
        report_to=[],
        use_cpu=not torch.accelerator.is_available(),
    )
    data = args.data or args.output / "sums.jsonl"
    with settings.main_process_first():
        if not args.data and not data.exists():
            write_conversations(data)
    rows = (
        hr.JsonLinesDataset(data)
        .shuffle(seed=0)
        .repeat()
        .map(lambda row: hr.text.chat(row["messages"], tokenizer, max_length=args.length))
        .pack(args.length, strategy="best_fit")
    )
    trainer = Trainer(model, settings, train_dataset=rows, processing_class=tokenizer)
    trainer.train(transformers.trainer_utils.get_last_checkpoint(args.output))
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


if __name__ == "__main__":
    print("losses:", *(f"{loss:.4f}" for loss in main()))
