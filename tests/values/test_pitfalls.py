"""What Python and NumPy would let pass in silence, in compiled and interpreted functions alike."""

import subprocess
import sys

import numpy as np
import pytest

import headrace as hr

D = hr.Dataset
NAMES = ["dog", "café"]
NUMBERS = {"dog": 0, "café": 1}
ARRAY = np.array(NAMES)
both_ways = pytest.mark.parametrize("is_compiled", [True, False])


def run(source, function, is_compiled):
    calls = []
    return list(source.map(function if is_compiled else lambda x: calls.append(0) or function(x)))


@both_ways
@pytest.mark.parametrize(
    "is_cafe",
    [
        lambda x: x == "café",
        lambda x: not "café" != x,  # noqa: SIM202, SIM300
        lambda x: x in ("café", "tea"),
        lambda x: x in {"café"},
        lambda x: NUMBERS.get(x, 0) == 1,
        lambda x: NAMES.index(x) == 1,
        lambda x: (x + b",a").split(b",")[0].strip() == "café",
        lambda x: (x == ARRAY)[1],
        lambda x: (ARRAY == x)[1],  # noqa: SIM300
        lambda x: hr.text.split(x)[0] == "café",
    ],
)
def test_bytes_equal_the_same_text(is_cafe, is_compiled):
    source = D.from_tensor_slices([b"dog", "café".encode()])
    assert run(source, is_cafe, is_compiled) == [False, True]


@both_ways
def test_text_equals_the_same_bytes_and_keeps_its_type(is_compiled):
    found = run(D.from_tensor_slices(["a", "b"]), lambda x: (x == b"a", x.upper()), is_compiled)
    assert found == [(True, "A"), (False, "B")]
    assert type(found[0][1]) is str


def append(ids):
    ids += [2]
    return ids


@both_ways
@pytest.mark.parametrize("grow", [lambda x: x + [2], lambda x: [1] + x[:2], append])  # noqa: RUF005
def test_one_item_is_not_spread_over_integers(grow, is_compiled):
    with pytest.raises(hr.Error, match=r"np\.append"):
        run(D.from_tensor_slices([[5, 6, 7]]), grow, is_compiled)


@both_ways
def test_other_sums_with_lists_are_numpys(is_compiled):
    def shift(x):
        return x + [1, 2], x / 2 + [1], x.sum() + 1  # noqa: RUF005

    ((a, b, c),) = run(D.from_tensor_slices([[4, 6]]), shift, is_compiled)
    assert (a.tolist(), b.tolist(), type(c)) == ([5, 8], [3, 4], np.int64)


@both_ways
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_consumers_errstate_holds(is_compiled):
    source = D.from_tensor_slices(np.float32([[1], [0]]))
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        run(source, lambda x: x / x.sum(), is_compiled)
    assert np.isnan(run(source, lambda x: x / x.sum(), is_compiled)[1])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_draw_their_own_numbers_from_one_seed(method, tmp_path):
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, headrace as hr
hr.set_seed(0)
def draw():
    print(hr.random.uniform(), flush=True)
if __name__ == "__main__":
    for _ in range(2):
        worker = multiprocessing.get_context("{method}").Process(target=draw)
        worker.start()
        worker.join()
    draw()
""")
    first, second = (subprocess.check_output([sys.executable, tmp_path / "job.py"]) for _ in "12")
    assert first == second
    assert len(set(first.split())) == 3
