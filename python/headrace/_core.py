"""What every dataset is: a step with its inputs, and the questions it can answer."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from headrace import _errstate, _native
from headrace._errors import PipelineError, WrongTypeError
from headrace._iterator import Iterator
from headrace._settings import INFINITE_CARDINALITY

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Recipe(NamedTuple):
    """How a step was built. It keeps the step's functions alive, and is what gets pickled."""

    name: str
    params: Mapping[str, Any]
    inputs: Sequence[Core]
    functions: Sequence[Any]
    values: Sequence[Any]


class Core:
    # The class with all the methods, which is built on this one and sets this itself.
    _plain: ClassVar[type[Dataset]]
    _plan: _native.Plan
    _recipe: Recipe | None = None

    def __init__(
        self,
        name: str,
        params: Mapping[str, Any],
        inputs: Sequence[Core] = (),
        functions: Sequence[Any] = (),
        values: Sequence[Any] = (),
    ) -> None:
        for dataset in inputs:
            if not isinstance(dataset, Core):
                raise WrongTypeError(f"{name}: expected a Dataset, found {type(dataset).__name__}")
        self._recipe = Recipe(name, params, inputs, functions, values)
        self._plan = _native.Plan(name, params, [x._plan for x in inputs], functions, values)

    def _then(self, step: str, /, *functions: Any, **params: Any) -> Dataset:
        """This dataset followed by a step."""
        return build(step, params, [self], functions)

    def _steps(self) -> list[Core]:
        """The datasets that this one was made from, once each and inputs first, and then itself."""
        order: list[Core] = []
        seen: set[int] = set()
        stack: list[tuple[Core, bool]] = [(self, False)]
        while stack:
            step, inputs_done = stack.pop()
            if inputs_done:
                order.append(step)
            elif id(step) not in seen:
                seen.add(id(step))
                inputs = step._recipe.inputs if step._recipe else ()
                stack += [(step, True), *((source, False) for source in inputs)]
        return order

    def __iter__(self) -> Iterator:
        return Iterator(self)

    def as_numpy_iterator(self) -> Iterator:
        """The same as `iter(dataset)`, since elements are always NumPy."""
        return Iterator(self)

    def cardinality(self) -> int:
        """The length, `INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`."""
        return self._plan.cardinality()

    def __len__(self) -> int:
        length = self.cardinality()
        if length == INFINITE_CARDINALITY:
            raise WrongTypeError("the dataset is endless, so it has no len(). Use take(n).")
        if length < 0:
            raise WrongTypeError(
                "the dataset's length is unknown until it is read; explain() shows which step "
                "makes it so."
            )
        return length

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> Any:
        """The element that the next pass will give at `index`. The dataset must be indexed."""
        _errstate.note()
        return self._plan.get(operator.index(index))

    @functools.cached_property
    def element_spec(self) -> Any:
        """The elements' structure, with a `TensorSpec` for each leaf.

        Where the steps do not state a type or a rank, the first element is made to find it.
        """
        return self._plan.element_spec()

    @property
    def epoch(self) -> int:
        """The number of the next pass."""
        return self._plan.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Sets the number of the next pass, from which its order and random draws follow."""
        if not 0 <= epoch < 2**53:
            raise PipelineError(f"set_epoch: {epoch} is out of range")
        self._plan.set_epoch(epoch)

    def explain(self) -> str:
        """The plan as text: which steps are indexed, which functions run natively, and why not.

        It makes one element, and uses no epoch.
        """
        return self._plan.explain()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} ending in {self._plan.label()}>"

    def __getstate__(self) -> dict[str, Any]:
        if self._recipe is None:
            raise WrongTypeError("a window cannot be pickled. Turn it into arrays with batch.")
        return {**vars(self), "_plan": self._plan.memory()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Core.__init__(self, *state["_recipe"])
        self._plan.set_memory(state["_plan"])


def build(
    name: str,
    params: Mapping[str, Any],
    inputs: Sequence[Core] = (),
    functions: Sequence[Any] = (),
    values: Sequence[Any] = (),
) -> Dataset:
    """A plain `Dataset` that ends in the step `name`."""
    return Core._plain(name, params, inputs, functions, values)


def dataset_of(plan: _native.Plan) -> Dataset:
    """A dataset for a plan that the engine made, such as a window."""
    dataset = Core._plain.__new__(Core._plain)
    dataset._plan = plan
    return dataset
