"""What a cache asks of a function: a key for its content, and whether it is random."""

import functools
import os
import random
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

import headrace as hr
from headrace._function import Function

SCRIPT = """
import dataclasses, enum, functools, json, pathlib, re
import numpy as np
from PIL import Image
import headrace as hr

SIZE = 8
WORDS = {"cat", "dog", "emu", "yak"}
MEAN = np.array([1.0, 2.0])
PATTERN = re.compile("a+")
ROOT = pathlib.Path("/data")
FEATURES = {"x": hr.io.FixedLenFeature([], np.int64)}
UNUSED = 1

class Mode(enum.Enum):
    FAST = "fast"

@dataclasses.dataclass
class Config:
    quality: int = 90

    @property
    def double(self):
        return self.quality * 2

@functools.lru_cache
def helper(x, extra=5):
    return x + 7 + extra

def make(offset):
    def load(x, flag):
        image = Image.new("L", (SIZE, SIZE)).resize((4, 4), Image.BILINEAR)
        names = [word for word in WORDS if PATTERN.match(word) and word in {"a", "b", "c"}]
        parsed = hr.io.parse_single_example(x, FEATURES)
        return np.add(helper(x), MEAN), json.dumps(names), config.double, offset, ROOT, Mode.FAST
    return functools.partial(load, flag=True)

config = Config()
function = make(3)
"""
EDITS = [
    ("SIZE = 8", "SIZE = 8.0"), ('"yak"', '"elk"'), ("2.0]", "2.5]"), ("a+", "b+"),
    ("/data", "/other"), ("np.int64", "np.int32"), ("= 90", "= 80"), ("* 2", "* 3"),
    ("x + 7", "x - 7"), ("extra=5", "extra=6"), ("make(3)", "make(4)"), ("flag=True", "flag=False"),
    ("BILINEAR", "BICUBIC"), ("np.add", "np.subtract"), ('= "fast"', '= "slow"'),
]  # fmt: skip


def key_of(script):
    scope = {"__name__": "__main__"}
    exec(script, scope)
    identity = Function(scope["function"]).identity(False)
    assert identity.unseen is None
    return identity.code + identity.installed


def test_the_key_follows_code_and_constants():
    keys = [key_of(SCRIPT), *(key_of(SCRIPT.replace(*edit)) for edit in EDITS)]
    assert len(set(keys)) == len(keys)


def test_the_key_ignores_lines_comments_and_other_globals():
    assert key_of("# A note\n\n" + SCRIPT.replace("UNUSED = 1", "UNUSED = 2")) == key_of(SCRIPT)


def test_the_key_is_the_same_in_another_process():
    script = SCRIPT + "print(*hr._function.Function(function).identity(False)[:2], sep='')"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == key_of(SCRIPT)


def test_running_a_function_leaves_its_key_alone():
    features = {"x": hr.io.FixedLenFeature([], np.int64)}
    function = Function(lambda x: (hr.io.parse_single_example(x, features), np.random.rand()))
    before = function.identity(False)
    function.call(hr.io.encode_example({"x": 1}))
    assert function.identity(False) == before


def test_there_is_no_key_for_what_cannot_be_read():
    lock = threading.Lock()
    assert Function(lambda x: lock.locked()).identity(False).unseen == "`lock` holds a _thread.lock"


generator = np.random.default_rng()
settings = types.SimpleNamespace(size=3, generator=generator)
draw = np.random.normal


class Jitter:
    def __call__(self, x):
        return self.noise() + x

    def noise(self):
        return random.gauss(0, 1)


def imports_inside(x):
    from numpy import random

    return random.rand()


@pytest.mark.parametrize(
    ("function", "source"),
    [
        (lambda x: x + np.random.uniform(), "np.random.uniform"),
        (lambda x: draw(), "np.random.normal"),
        (lambda x: generator.normal(), "np.random.normal"),
        (lambda x: settings.generator.normal(), "np.random.normal"),
        (lambda x: [random.random() for _ in x], "random.random"),
        (functools.partial(lambda x, steps: steps[0](x), steps=[Jitter()]), "random.gauss"),
        (lambda x: Jitter()(x), "random.gauss"),
        (lambda x: os.urandom(1), "posix.urandom"),
        (imports_inside, "np.random.rand"),
        (lambda x: np.random.default_rng().random(), "np.random.default_rng"),
        (lambda x: np.random.default_rng(x).random(), None),
        (lambda x: x + hr.random.uniform(), None),
        (lambda x: hr.image.random_flip_left_right(x)[: settings.size], None),
        (lambda x: print(np.sum(x)), None),
    ],
)
def test_outside_randomness(function, source):
    assert Function(function).outside_randomness() == source
