"""Every public call has a step in the chains and a case in the growth benchmark."""

import inspect

import public_names
import pytest
from chains.model import COVERED

from benchmarks.growth_cases import CASES

pytestmark = pytest.mark.host

# These take no data, and `Context.synchronize` is what `synchronize` calls.
WITHOUT_DATA = {"current_context", "Context.synchronize"}


def public_calls():
    return {
        name
        for name, member in public_names.public_members(["colops"])
        if callable(member)
        and name not in public_names.NOT_CONSTRUCTED | WITHOUT_DATA
        and not (inspect.isclass(member) and issubclass(member, Exception))
    }


def test_every_public_call_has_a_step_in_the_chains():
    assert public_calls() - {"Table.to_cudf"} == COVERED  # cuDF needs a GPU, and lacks many of the types


def test_every_public_call_has_a_growth_case():
    assert {name.split()[0].removesuffix(":") for name in CASES} == public_calls()
