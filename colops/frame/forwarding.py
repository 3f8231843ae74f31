"""The one way up: methods of `Column` and `Table` reach the functions of higher layers through this module.

Those layers import this one, so each is imported only when it is first called for.
"""

from functools import cache
from typing import Any


@cache
def copying() -> Any:
    from ..copying import methods

    return methods
