"""Rows of `pack` on their way to a model of Hugging Face's, with their documents kept apart."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch

from headrace._errors import PipelineError

#: How much of a change to one document may show in the next. Experts round differently when other
#: tokens share their work, which in half precision comes to about a hundredth.
_LARGEST_LEAK, _LARGEST_LEAK_OF_EXPERTS = 1e-4, 0.05


def needs_translating(element: Any, taken: Collection[str]) -> bool:
    """Whether it is a packed row, or a batch of them, whose segments a model would not get.

    The model has the arguments `taken`.
    """
    keys = [key for key in element if type(key) is str] if isinstance(element, Mapping) else []
    lost = [key for key in keys if key.endswith("segment_ids") and key not in taken]
    if not lost or lost[0].removesuffix("segment_ids") + "positions" not in keys:
        return False
    if lost != ["segment_ids"] or not {"input_ids", "tokens"} & {*keys}:
        raise PipelineError(
            f"Trainer: the model takes no {lost[0]}, so the documents of a packed row would see "
            "each other. Pack `input_ids` with one length, or use padded_batch."
        )
    return True


def refuse_for(trainer: Any, pipeline: Any) -> None:
    """Fails if the library's own `trainer` would drop the segments of the pipeline's rows."""
    taken = getattr(trainer, "_signature_columns", None)
    if taken and needs_translating(pipeline.element_spec, taken):
        raise PipelineError(
            "Trainer: it would drop segment_ids and positions, and the documents of a packed row "
            "would see each other. Use headrace.transformers.Trainer, or follow pack with "
            "map(hr.text.packed_inputs)."
        )


def check_keeps_apart(model: Any, input_ids: torch.Tensor) -> None:
    """Fails unless `model` hides one document from the next, given only their positions."""
    first, other = input_ids.min().item(), input_ids.max().item()
    positions = torch.arange(4, device=input_ids.device).repeat(1, 2)

    def outputs(start: int) -> torch.Tensor:
        ids = input_ids.new_tensor([[start] * 4 + [other, first] * 2])
        return model(input_ids=ids, position_ids=positions, use_cache=False)[0][0].float()

    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            change = outputs(first) - outputs(other)
    except TypeError:
        change = None
    finally:
        for module, mode in modes:
            module.training = mode
    has_experts = any("expert" in name for name, _ in model.named_modules())
    most = _LARGEST_LEAK_OF_EXPERTS if has_experts else _LARGEST_LEAK
    if change is None or len(change) != 8 or change[4:].norm() > most * change[:4].norm():
        raise PipelineError(
            "Trainer: this model does not keep packed documents apart by their position_ids. Use "
            "padded_batch in place of pack. To let documents see each other, remove segment_ids "
            "and positions in map."
        )
