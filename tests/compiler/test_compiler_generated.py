"""Generated functions give the same results, and the same errors, compiled and interpreted."""

import os
import random

import numpy as np
import pytest

import headrace as hr
from compiler_support import assert_same, elements, interpreted, is_native, outcomes

FUNCTIONS = int(os.environ.get("HEADRACE_GENERATED_FUNCTIONS", 240))
GROUPS = 4
DTYPES = ["uint8", "int16", "int64", "float32", "float64"]


class Writer:
    """Writes a function of a matrix `a` and a label `n`. Matrices alias each other freely."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.matrices, self.integers = ["a"], ["n"]

    def one_of(self, *options):
        """Fills in a template: M is a matrix, I an integer, N any number, C a condition."""
        text, *pieces = self.random.choice(options).split("$")
        parts = {"M": self.matrix, "I": self.integer, "N": self.number, "C": self.condition,
                 "V": lambda: self.random.choice(self.matrices), "S": self.slice,
                 "D": lambda: f"np.{self.random.choice(DTYPES)}"}  # fmt: skip
        return text + "".join(parts[piece[0]]() + piece[1:] for piece in pieces)

    def is_leaf(self):
        return self.random.random() < 0.6

    def integer(self):
        if self.is_leaf():
            return self.random.choice([*self.integers, "len(a)", "a.shape[1]", "1", "2", "3"])
        return self.one_of(
            "($I + $I)", "($I - $I)", "($I * $I)", "($I // 2)", "($I % 3)", "min($I, $I)",
            "max($I, $I)", "abs($I)", "int($I * 0.6)", "round($I / 2)", "len($M)", "$V.size",
            "int(hr.random.integers(0, 3))", "SIZES[$I % 3]", "($I if $C else $I)", "int($C)",
        )  # fmt: skip

    def number(self):
        return self.one_of(
            "$I", "$I", "0.5", "($I / 4)", "float($I)", "np.float32($I)", "$V[0, 0]", "$V.max()",
            "TABLE[n, 1]", "hr.random.uniform()",
        )  # fmt: skip

    def condition(self):
        if self.is_leaf():
            return self.one_of("($I > $I)", "($N <= $N)", "(n in (0, 2))", "($V > 50).any()")
        return self.one_of(
            "(not $C)", "($C and $C)", "($C or $C)", "(hr.random.uniform() < 0.5)",
            "isinstance($N, int | float)", "($V.shape == $V.shape)",
        )  # fmt: skip

    def slice(self):
        return self.one_of(":", ":", "1:", "::-1", "::2", ":$I + 2", "$I % 2:", "-3:")

    def matrix(self):
        if self.is_leaf():
            return self.random.choice(self.matrices)
        return self.one_of(
            "$M[$S, $S]", "$M[$S]", "$M[..., $S]", "$M.T", "$M.copy()", "$M.astype($D)",
            "np.asarray($M)", "($M + $N)", "($N * $M)", "($M / 3)", "(-$M)", "np.pad($M, 1)",
            "np.maximum($M, $N)", "$M[[0, -1]]", "$M.reshape(-1, 1)", "twice($M)",
            "np.full((3, $I % 3 + 2), 4, $D)", "($M if $C else $M)", "np.clip($M, 2, 90)",
            "$M.astype($D, copy=False)", "np.fliplr($M)",
        )  # fmt: skip

    def statement(self, indent, depth):
        kind = self.random.random()
        if kind < 0.15 and depth < 2:
            head = self.one_of("if $C:", "if $C:", "for _ in range($I % 3):")
            body = [self.statement(indent + "    ", depth + 1) for _ in range(2)]
            return "\n".join([indent + head, *body])
        if kind < 0.55:
            return indent + self.one_of(
                "$V += $I", "$V *= 2", "$V -= $V[:1, :1]", "$V[$S] = $I", "$V[$S, $S] += 1",
                "$V[0] = $V[-1]", "$V[$I % 2, -1] = $N", "np.minimum($V, 60, out=a)",
                "box['m'] = $M", "box['m'] += 1", "a[a > 40] = 1",
            )  # fmt: skip
        names, value = (
            (self.matrices, self.matrix()) if kind < 0.85 else (self.integers, self.integer())
        )
        name = self.random.choice(names) if depth else f"v{len(self.matrices + self.integers)}"
        names += [name] * (name not in names)
        return f"{indent}{name} = {value}"

    def function(self):
        body = [self.statement("    ", 0) for _ in range(self.random.randint(2, 7))]
        kept = [name for name in self.matrices + self.integers if self.random.random() < 0.8]
        return "\n".join(
            ["def f(a, n):", "    box = {'m': a}", *body, f"    return box, {', '.join(kept)}"]
        )


def source_for(seed):
    rng = np.random.default_rng(seed)
    dtype, labels = DTYPES[seed % len(DTYPES)], rng.integers(0, 4, 10)
    if seed % 2:
        return hr.Dataset.from_tensor_slices(
            (rng.integers(0, 99, (10, 4, 5)).astype(dtype), labels)
        )
    return elements((rng.integers(0, 99, rng.integers(3, 7, 2)).astype(dtype), n) for n in labels)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("group", range(GROUPS))
def test_compiled_equals_interpreted(group):
    seeds, native = range(group * FUNCTIONS // GROUPS, (group + 1) * FUNCTIONS // GROUPS), 0
    for seed in seeds:
        text = Writer(seed).function()
        scope = {"np": np, "hr": hr, "SIZES": [2, 5, 1], "TABLE": np.arange(8.0).reshape(4, 2)}
        exec(f"def twice(x):\n    x *= 2\n    return x\n{text}", scope)
        source = source_for(seed)
        mapped = source.map(scope["f"], seed=seed)
        expected = outcomes(source.map(interpreted(scope["f"]), seed=seed))
        try:
            assert_same(outcomes(mapped), expected)
            native += is_native(mapped)
            # Now as whole columns, whose rows part at branches.
            if not any(isinstance(outcome, type) for outcome in expected):
                whole = source.map(scope["f"], seed=seed).batch(10, collate_fn=tuple)
                assert_same(list(whole[0]), expected)
        except AssertionError as error:
            error.add_note(f"Seed {seed}:\n{text}")
            raise
    assert native > 0.6 * len(seeds)
