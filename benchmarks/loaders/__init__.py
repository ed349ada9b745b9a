"""The loaders, and the forms in which each can do each workload.

A loader's module has `batches(job, **form)`, which yields NumPy batches without end. Only the
process that times a loader imports its module.
"""

from dataclasses import dataclass

from benchmarks.workloads import CORES, WORKLOADS

Form = dict[str, str | int]
"""Keyword arguments of a module's `batches`."""


@dataclass(frozen=True)
class Loader:
    name: str
    title: str
    module: str
    packages: tuple[str, ...]
    """The names under which it is distributed, for the report to give its version."""
    forms: dict[str, list[Form]]
    """For each workload, the forms worth trying. The first runs until `--tune` finds a better."""


def form_name(form: Form) -> str:
    return ",".join(f"{key}={value}" for key, value in form.items())


def _each(key: str, *values: str | int, **fixed: str | int) -> list[Form]:
    return [{**fixed, key: value} for value in values]


def _only(form: Form) -> dict[str, list[Form]]:
    return {name: [form] for name in WORKLOADS if name != "tf_ops"}


def _decoders(key: str, *names: str, spare_first: bool = False) -> list[Form]:
    """Each decoder with a worker a core, and the first with one worker more."""
    forms = _each("decoder", *names, **{key: CORES})
    forms.insert(0 if spare_first else 1, {key: CORES + 1, "decoder": names[0]})
    return forms


_TF_TUNED = {name: _each("calls", "autotune", "cores") for name in WORKLOADS} | {
    "rows": _each("calls", "cores", "autotune")
}
_TORCH = {
    "photos": _decoders("workers", "torchvision", "pillow", "opencv", spare_first=True),
    "large": _decoders("workers", "opencv", "pillow", "torchvision"),
    "pairs": _decoders("workers", "opencv", "torchvision", "pillow", spare_first=True),
    "floats": _each("workers", 0, CORES),
    "rows": _each("workers", CORES, CORES + 1),
    "arrays": _each("workers", 0, CORES),
    "python": _each("workers", 0, CORES),
}
_GRAIN: dict[str, list[Form]] = {
    **{
        name: [*_decoders("threads", "opencv", "pillow"), {"processes": CORES, "decoder": "opencv"}]
        for name in ("photos", "large", "pairs")
    },
    "floats": [*_each("threads", CORES, 0), {"processes": CORES}],
    "rows": [{"processes": CORES}, {"threads": 0}],
    "arrays": [*_each("threads", 0, CORES), {"processes": CORES}],
    "python": [{"threads": 0}, {"processes": CORES}],
}
_SPDL: dict[str, list[Form]] = {
    **{
        name: _decoders("threads", "opencv", "ffmpeg", "pillow", spare_first=name != "large")
        for name in ("photos", "large", "pairs")
    },
    "floats": _each("threads", CORES, 1),
    "rows": [{"processes": CORES}, {"threads": 1}],
    "arrays": _each("threads", 1, CORES),
    "python": [{"threads": 1}, {"processes": CORES}],
}
_DALI = {
    **{name: _each("threads", CORES + 1, CORES) for name in ("photos", "large", "pairs")},
    **{name: _each("threads", CORES, 1) for name in ("floats", "rows")},
    **{name: _each("processes", 0, CORES) for name in ("arrays", "python")},
}

_TENSORFLOW = ("tensorflow", "tensorflow-cpu")
_NVIDIA_DALI = ("nvidia-dali-cuda130", "nvidia-dali-cuda120")

_TURBOLOADER = {"photos": _each("layout", "numpy", "pytorch")}
_FIRST: dict[str, list[Form]] = {name: [{}] for name, it in WORKLOADS.items() if it.later_goal}

HEADRACE, FIRST_EPOCH, FLOOR = "headrace", "first-epoch", "floor"
OURS = (HEADRACE, FIRST_EPOCH)
LOADERS = {
    loader.name: loader
    for loader in (
        Loader(HEADRACE, "headrace", "with_headrace", ("headrace",), _only({}) | {"tf_ops": [{}]}),
        Loader(FIRST_EPOCH, "headrace, first epoch", "first_epoch", ("headrace",), _FIRST),
        Loader("tf-plain", "tf.data plain", "with_tf_plain", _TENSORFLOW, _only({})),
        Loader("tf-tuned", "tf.data tuned", "with_tf_tuned", _TENSORFLOW, _TF_TUNED),
        Loader("torch", "PyTorch", "with_torch", ("torch",), _TORCH),
        Loader("grain", "Grain", "with_grain", ("grain",), _GRAIN),
        Loader("spdl", "SPDL", "with_spdl", ("spdl",), _SPDL),
        Loader("dali", "DALI (CPU)", "with_dali", _NVIDIA_DALI, _DALI),
        Loader("turboloader", "TurboLoader", "with_turboloader", ("turboloader",), _TURBOLOADER),
        Loader(FLOOR, "floor", "floor", (), _only({})),
    )
}
PEERS = [name for name in LOADERS if name not in (*OURS, FLOOR)]
