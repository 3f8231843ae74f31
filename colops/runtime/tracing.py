"""NVTX ranges. Nothing is wrapped unless the `nvtx` package is present and a profiler is listening."""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

Wrapped = TypeVar("Wrapped")

_DOMAIN = "colops"
try:
    _nvtx: Any = importlib.import_module("nvtx")
except ImportError:
    _nvtx = None
_is_listening = hasattr(_nvtx, "get_domain") and hasattr(_nvtx.get_domain(_DOMAIN), "handle")


def traced(function: Wrapped) -> Wrapped:
    """Decorates a function so that each call is a range with the function's name."""
    return _nvtx.annotate(domain=_DOMAIN)(function) if _is_listening else function


def traced_blocks(name_of: Callable[[Any], str]) -> Callable[[Wrapped], Wrapped]:
    """Decorates a class so that each of its `with` blocks is a range, which `name_of` names from the object."""

    def wrap(kind: Any) -> Any:
        enter, leave = kind.__enter__, kind.__exit__

        def enter_range(self: Any) -> Any:
            _nvtx.push_range(name_of(self), domain=_DOMAIN)
            return enter(self)

        def leave_range(self: Any, *error: Any) -> Any:
            try:
                return leave(self, *error)
            finally:
                _nvtx.pop_range(_DOMAIN)

        if _is_listening:
            kind.__enter__, kind.__exit__ = enter_range, leave_range
        return kind

    return wrap
