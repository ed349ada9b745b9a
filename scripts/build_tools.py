"""Says in one line which tools are missing to build headrace. It needs nothing installed."""

from __future__ import annotations

import os
import platform
import shutil
import sys


def _has(*names: str, variable: str = "") -> bool:
    """A tool that its variable names is taken on trust, since that may hold a whole command."""
    return bool(os.environ.get(variable)) or any(map(shutil.which, names))


def missing_tools() -> list[str]:
    # On Windows, cargo and CMake find Visual Studio by themselves, and say so if they cannot.
    is_windows = sys.platform == "win32"
    is_x86 = platform.machine().lower() in ("x86_64", "amd64", "x86", "i386", "i686")
    found = {
        "Rust (cargo, from https://rustup.rs)": _has("cargo"),
        "a C compiler (cc)": is_windows or _has("cc", variable="CC"),
        "make": is_windows or _has("make", "gmake", variable="CMAKE_GENERATOR"),
        "CMake (cmake)": _has("cmake", variable="CMAKE"),
        "NASM (nasm)": not is_x86 or _has("nasm", "yasm", variable="ASM_NASM"),
    }
    return [tool for tool, is_there in found.items() if not is_there]


def require_tools() -> None:
    if missing := missing_tools():
        sys.exit(f"To build headrace, install {' and '.join(missing)}, and check your PATH.")


if __name__ == "__main__":
    require_tools()
