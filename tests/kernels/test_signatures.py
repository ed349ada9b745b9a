"""Python's functions, against the parameters and defaults that their kernels declare."""

import inspect

import numpy as np
import pytest

import headrace as hr
from compiler_support import assert_same, compare, is_native
from headrace import _native, _tokenizers

DECLARED = _native.kernel_signatures()
WITHOUT_KERNEL = {"packed_inputs"}
FUNCTIONS = [
    hr.one_hot,
    hr.cast,
    hr.io.decode_raw,
    *(
        function
        for module in (hr.audio, hr.image, hr.random, hr.text, hr.video, hr.volume)
        for name in module.__all__
        if inspect.isfunction(function := getattr(module, name)) and name not in WITHOUT_KERNEL
    ),
]
# Arguments that only the compiler passes.
INTERNAL = {"cast": {"checked"}, "chat": {"output"}}
GIVEN = "uint16"
TEMPLATE = {"templates": (("default", GIVEN),)}


def kernel_call(function, monkeypatch):
    """The kernel and the parameters that a call with only the required arguments comes to."""
    parameters = inspect.signature(function).parameters.values()
    with monkeypatch.context() as patch:
        patch.setattr(_native, "call_kernel", lambda name, inputs, params: (name, params))
        patch.setattr(_tokenizers, "describe", lambda name: _tokenizers.Source(name, **TEMPLATE))
        named = [parameter for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
        return function(*(GIVEN for parameter in named if parameter.default is parameter.empty))


def as_json(value):
    if isinstance(value, tuple):
        return list(value)
    return np.dtype(value).name if isinstance(value, type) else value


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_function_has_its_kernels_parameters_and_defaults(function, monkeypatch):
    name, passed = kernel_call(function, monkeypatch)
    declared = DECLARED[name]
    assert set(passed) == set(declared) - INTERNAL.get(name, set())
    defaults = {key: as_json(value) for key, value in passed.items() if value != GIVEN}
    assert defaults == {key: declared[key] for key in defaults}


def test_computed_arguments_are_read_for_each_element():
    def function(n):
        image = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
        return (
            hr.image.resize(image, (n + 1, 3), "nearest" if n % 2 else "bilinear"),
            hr.image.adjust_brightness(image, n / 400),
            hr.image.normalize(image, [0.1, n / 400, 0.3], 0.5),
            hr.one_hot(0, n + 1, on_value=n),
            hr.text.lookup("eel", ["cat", "dog"], default=-n),
            hr.io.decode_raw(b"abc", np.uint8, fixed_length=n + 1),
        )

    assert is_native(compare(hr.Dataset.range(200), function))


def test_a_bad_computed_argument_fails_its_own_element_by_name():
    image = np.zeros((4, 4, 3), np.uint8)
    resized = hr.Dataset.from_tensor_slices([2, -1, 3]).map(lambda n: hr.image.resize(image, n))
    iterator = iter(resized)
    assert_same(next(iterator), image[:2, :2])
    with pytest.raises(hr.PipelineError, match=r"resize.*bad argument: size: expected \(height"):
        next(iterator)
    assert_same(next(iterator), image[:3, :3])
