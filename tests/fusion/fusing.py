"""Runs code with the libraries patched, in a process of its own, beside the same code unpatched."""

import io
import multiprocessing
import pickle
import random
import sys
import traceback
import warnings

import numpy as np
from PIL import Image

from headrace import _fusion


def photo(seed, height=None, width=None, grey=False):
    """Smooth areas, flat ones and noise."""
    rng = np.random.default_rng(seed)
    height, width = height or int(rng.integers(40, 130)), width or int(rng.integers(40, 130))
    coarse = Image.fromarray(rng.integers(256, size=(5, 6, 3), dtype=np.uint8))
    pixels = np.array(coarse.resize((width, height)))
    pixels[: height // 3] = rng.integers(256, size=(height // 3, width, 3))
    pixels[-height // 4 :, : width // 2] = rng.choice([0, 77, 255], 3)
    return Image.fromarray(pixels).convert("L" if grey else "RGB")


def encoded(image, format="JPEG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def plain(value):
    """The value as something that is equal only if it is the same to the last bit."""
    torch = sys.modules.get("torch")
    if isinstance(value, Image.Image):
        return "image", value.mode, value.size, sorted(value.info), value.tobytes()
    if torch and isinstance(value, torch.Tensor):
        return type(value).__name__, plain(value.detach().numpy())
    if isinstance(value, np.ndarray):
        return type(value).__name__, value.shape, str(value.dtype), value.tobytes()
    if hasattr(value, "keys"):
        return {key: plain(value[key]) for key in value}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def outcomes(load, count):
    results = []
    for index in range(count):
        random.seed(index)
        np.random.seed(index)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(index)
        try:
            results.append(plain(_fusion.realize(_fusion_call(load, index))))
        except Exception as error:
            results.append(("raised", type(error).__name__, str(error).split(" at 0x")[0]))
    return results


# Stand-in arrays are returned only to headrace's own frames, as a loader's worker has them.
_fusion_call = eval("lambda load, index: load(index)", {"__name__": "headrace.worker"})


def in_child(work):
    def run(pipe):
        try:
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(1)
            if cv2 := sys.modules.get("cv2"):
                cv2.setNumThreads(0)
            pipe.send_bytes(pickle.dumps((work(), None)))
        except BaseException:
            pipe.send_bytes(pickle.dumps((None, traceback.format_exc())))

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=run, args=(theirs,))
    with warnings.catch_warnings(action="ignore"):
        child.start()
    theirs.close()
    result, failure = pickle.loads(ours.recv_bytes())
    child.join()
    assert failure is None, failure
    return result


def same_when_fused(load, count=24, errors=False, before=None):
    """Asserts that `load(index)` gives the same either way, and returns the fused run's report."""

    def fused():
        if before:
            before()
        _fusion.install()
        return outcomes(load, count), _fusion.report()

    def unfused():
        if before:
            before()
        return outcomes(load, count)

    _fusion.prepare()
    expected, (found, report) = in_child(unfused), in_child(fused)
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        is_same, brief = ours == theirs, f"{index}: {str(ours)[:150]} != {str(theirs)[:150]}"
        assert is_same, brief
        assert errors or str(theirs)[:9] != "('raised'", theirs
    assert before or not report.refused, report.refused
    return report
