"""The `headrace` command."""

from __future__ import annotations

import importlib
import logging
import sys
from collections.abc import Sequence

from headrace import _native


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments[:1] == ["view"]:
        return importlib.import_module("headrace._view").main(arguments[1:]) or 0
    # The command reports for itself whatever the engine would warn of.
    logging.getLogger("headrace").addHandler(logging.NullHandler())
    return _native.run_command(arguments)


if __name__ == "__main__":
    sys.exit(main())
