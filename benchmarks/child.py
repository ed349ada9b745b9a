"""The far end of `sandbox.call`: `python -m benchmarks.child MODULE:FUNCTION JSON ANSWER_FILE`."""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path


def main(target: str, arguments: str, answer: str) -> None:
    module, function = target.split(":")
    try:
        value = getattr(importlib.import_module(module), function)(**json.loads(arguments))
        reply = {"value": value}
    except Exception as error:
        traceback.print_exc()
        reply = {"failure": " ".join(f"{type(error).__name__}: {error}".split())[:300]}
    Path(answer).write_text(json.dumps(reply))
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
