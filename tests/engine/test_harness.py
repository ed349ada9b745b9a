"""Every registered operator, through the same checks."""

import pytest

from harness import CASES, CHECKS, ELSEWHERE, Inputs
from headrace import _native


def test_every_operator_has_a_case():
    assert set(_native.operator_names()) == {*CASES, *ELSEWHERE}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__.removeprefix("check_"))
@pytest.mark.parametrize("indexed", [True, False], ids=["indexed", "stream"])
@pytest.mark.parametrize("name", CASES)
def test_operator(name, indexed, check, tmp_path):
    for make in CASES[name]:
        check(make, Inputs(indexed, tmp_path))
