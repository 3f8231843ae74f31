"""`Frame`: the base class of `Column` and `Table`."""

from __future__ import annotations

from abc import abstractmethod
from types import SimpleNamespace
from typing import Any, Self

import pyarrow as pa

from ..kernels.heaps.dense import from_dense
from ..layout.table_data import TableData
from ..runtime.call import Call
from ..runtime.current import context_on
from ..runtime.devices.discovery import find_device
from ..runtime.transfers import upload
from .interop.arrow_device_out import export_capsules
from .interop.arrow_out import download_columns


class Frame:  # This is not an ABC, because `isinstance` is slow for those.
    __slots__ = ("_data",)
    _data: TableData

    @property
    @abstractmethod
    def _types(self) -> list[pa.DataType]: ...

    @property
    @abstractmethod
    def _schema_or_type(self) -> pa.Schema | pa.DataType: ...

    @abstractmethod
    def _with_data(self, data: TableData, null_rows: bool = False) -> Self:
        """The same names and types over other data. `null_rows` says that any row may now be null."""

    def _call(self, operation: str) -> Call:
        return Call(operation, context_on(self._data.device))

    def _slice(self, key: slice) -> Self:
        start, stop, step = key.indices(self._data.length)
        if step != 1:
            raise ValueError("a slice cannot have a step; use colops.gather")
        return self._with_data(self._data.slice(start, max(start, stop)))

    @abstractmethod
    def to_arrow(self) -> Any: ...

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Lets pyarrow, Polars and DuckDB take this directly, as a copy on the host. Waits."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __arrow_c_device_array__(self, requested_schema: Any = None, **options: Any) -> tuple[Any, Any]:
        """The data where it is, with fixed-width values shared and an event for the rest. Waits.

        Views become offsets, and offsets or dictionary codes become 64-bit where they must.
        """
        if unknown := [name for name, value in options.items() if value is not None]:
            raise NotImplementedError(f"__arrow_c_device_array__ does not know {unknown}")
        own = self._schema_or_type
        if requested_schema is not None and isinstance(own, pa.Schema):
            asked = pa.schema(SimpleNamespace(__arrow_c_schema__=lambda: requested_schema))
            if len(asked) != len(own):
                raise ValueError(f"{len(asked)} columns were asked for, but the table has {len(own)}")
        with self._call("__arrow_c_device_array__") as call:
            return export_capsules(call, own, self._data)

    def __len__(self) -> int:
        return self._data.length

    @property
    def device(self) -> str:
        """Where the data is: "cpu" or "cuda:N".

        >>> colops.column([1]).device == colops.current_context().device
        True
        """
        return self._data.device.name

    @property
    def nbytes(self) -> int:
        """The bytes of device memory that this keeps alive, shared ones included.

        >>> colops.column([1, 2])[:1].nbytes
        16
        """
        return self._data.nbytes()

    def to(self, device: str) -> Self:
        """This data on `device`: itself if it is there, or else a copy, for which the host waits.

        >>> colops.column([1, 2]).to("cpu").device
        'cpu'
        """
        target = find_device(device)
        if target is self._data.device:
            return self
        with self._data.device.stream().made_current(), self._call("to") as call:
            columns = download_columns(call, self._types, self._data)
        with target.stream().made_current(), Call("to", context_on(target)) as call:
            pairs = zip(self._types, columns, strict=True)
            storages = [from_dense(call, type, dense.map(lambda array: upload(call, array))) for type, dense in pairs]
            return self._with_data(TableData.from_storages(call, len(self), storages))
