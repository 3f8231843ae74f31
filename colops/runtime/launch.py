"""`launcher`: makes the Python function that launches a kernel."""

from typing import Any, Protocol

from ..native import abi
from .call import Call

_TEMPLATE = """
def {function}(call, warps, /, {parameters}):
    if warps:
        call.stats.launches += 1
        call.stream.launch(_kernel, _pack({values}), warps)
"""


class Launcher(Protocol):
    kernel: abi.Kernel

    def __call__(self, call: Call, warps: int, /, **fields: Any) -> None: ...


def launcher(name: str, *, is_heavy: bool = False) -> Launcher:
    """Returns `launch(call, warps, **fields)` for the `KERNEL` of that name. Call this once, at import.

    For a `BLOCK_KERNEL`, `warps` counts thread blocks.
    The keywords are the fields of the kernel's argument struct, and those left out are zero. A field called
    `report` is taken from the call. The function is generated, so that the names cost nothing at each launch.
    """
    kernel = abi.Kernel(name, is_heavy=is_heavy)
    launch: Any = abi.generate_function(
        kernel.arguments, _TEMPLATE, f"launch_{name}", supplied={"report": "call.report"}, _kernel=kernel
    )
    launch.kernel = kernel
    return launch
