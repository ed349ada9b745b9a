import copy
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import headrace as hr
from headrace import _pickling


def run(script, folder):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_copy_gives_the_same_next_epochs(protocol):
    table = np.arange(20) * 3
    ds = hr.Dataset.from_tensor_slices(np.arange(20)).map(lambda x: table[x]).shuffle()
    first = list(ds)
    twin = pickle.loads(pickle.dumps(ds, protocol))
    for _ in range(2):
        assert list(twin) == list(ds) != first


def test_arrays_can_travel_out_of_band():
    buffers = []
    ds = hr.Dataset.from_tensor_slices(np.arange(100_000))
    data = pickle.dumps(ds, 5, buffer_callback=buffers.append)
    assert len(data) < 2000
    assert pickle.loads(data, buffers=buffers)[99_999] == 99_999


def test_a_step_used_twice_stays_one_step():
    shuffled = hr.Dataset.range(30).shuffle()
    pairs = copy.deepcopy(hr.Dataset.zip(shuffled, shuffled.map(lambda x: -x)))
    assert [a + b for a, b in pairs] == [0] * 30


def test_a_long_chain_and_an_iterator():
    ds = hr.Dataset.from_generator(lambda: iter(range(5)))
    for _ in range(400):
        ds = ds.prefetch(1)
    iterator = iter(ds)
    next(iterator)
    assert list(pickle.loads(pickle.dumps(iterator))) == [1, 2, 3, 4]


def test_closures_keep_sharing_their_cells():
    count = 0

    def add():
        nonlocal count
        count += 1

    add_copy, read_copy = pickle.loads(_pickling.dumps((add, lambda: count)))
    add_copy()
    assert (read_copy(), count) == (1, 0)


def test_a_local_class_comes_home_as_itself():
    class Local:
        size = 1

    data = _pickling.dumps(Local())
    Local.size = 2
    assert type(pickle.loads(data)) is Local
    assert Local.size == 2


def test_a_read_only_memory_map_goes_by_name(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(100_000))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    assert len(_pickling.dumps(mapped)) < 1000
    for array in (mapped, mapped[10:20]):
        assert np.array_equal(pickle.loads(_pickling.dumps(array)), array)


def test_what_a_script_defines_loads_in_another_process(tmp_path):
    run(
        """
        import abc, collections, dataclasses, enum, functools, pickle, typing
        import xml.sax.saxutils
        import headrace as hr

        T = typing.TypeVar("T")
        Pair = collections.namedtuple("Pair", "a b")

        class Row(typing.NamedTuple):
            value: int
            text: str = "none"

        class Mode(enum.Enum):
            ADD = 1
            def sign(self):
                return self.value

        @dataclasses.dataclass(frozen=True, slots=True)
        class Config:
            shift: int = 10
            mode: Mode = Mode.ADD
            extra: list = dataclasses.field(default_factory=list)

        class Base(abc.ABC, typing.Generic[T]):
            @abc.abstractmethod
            def __call__(self, x): ...
            def shift(self):
                return 0

        class Step(Base[int]):
            def __init__(self):
                self.config = Config()
            @property
            def two(self):
                return 2
            @functools.cached_property
            def three(self):
                return 3
            @staticmethod
            def escape(text):
                return xml.sax.saxutils.escape(text)
            def shift(self):
                config = dataclasses.replace(self.config, shift=20)
                return super().shift() + config.shift * config.mode.sign()
            def __call__(self, x, *, scale=1):
                pair = Pair(self.two, self.three)
                total = factorial(int(x)) * scale + self.shift() + pair.a + pair.b
                return Row(total, self.escape("<"))

        @functools.cache
        def factorial(n):
            return n * factorial(n - 1) if n else 1

        ds = hr.Dataset.range(4).map(functools.partial(Step(), scale=2))
        with open("ds.pickle", "wb") as file:
            pickle.dump(ds, file)
        """,
        tmp_path,
    )
    rows = list(pickle.loads((tmp_path / "ds.pickle").read_bytes()))
    assert [(row.value, row.text) for row in rows] == [(n, "&lt;") for n in (27, 27, 29, 37)]
