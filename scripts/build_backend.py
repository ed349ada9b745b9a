"""maturin's build backend, after a check for the tools that cargo would miss minutes later."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import maturin
from build_tools import require_tools
from maturin import *  # noqa: F403

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def get_requires_for_build_wheel(config_settings: Mapping[str, Any] | None = None) -> list[str]:
    require_tools()
    return maturin.get_requires_for_build_wheel(config_settings)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Mapping[str, Any] | None = None
) -> str:
    """The first hook that pip calls with `--no-build-isolation`."""
    require_tools()
    return maturin.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


get_requires_for_build_editable = get_requires_for_build_wheel
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
