"""Makes the tasks that workers run."""

from collections.abc import Callable
from typing import Any

import dask

from ..runtime.current import current_context


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Leaving the context waits, so each task raises its own kernels' errors."""
    with current_context():
        return function(*arguments)


def delayed_task(function: Callable[..., Any], *arguments: Any, outputs: int | None = None) -> Any:
    name = getattr(function, "__name__", "map").strip("_<>")
    return dask.delayed(_task, name=f"colops-{name}", nout=outputs, pure=False)(function, *arguments)
