"""The model and the steps of test_chains.py."""

import pytest

pytest.register_assert_rewrite("chains.model", "chains.steps")
