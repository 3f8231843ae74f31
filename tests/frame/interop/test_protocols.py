"""What DLPack, the Arrow device interface and cuDF require of a producer or a consumer."""

import ctypes
import errno
import gc
import weakref
from contextlib import nullcontext
from random import Random
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from helpers import ALL_TYPES, assert_same, held, random_array, rows_of

import colops
from colops.frame.interop import arrow_device_in, arrow_structs
from colops.frame.interop.capsules import is_capsule, pointer_in
from colops.frame.interop.cudf_out import push_nulls_down
from colops.kernels.heaps.dense import from_dense, to_dense
from colops.layout.table_data import TableData
from colops.runtime.call import Call

TREES = pa.table(
    {"name": ["ash", None, "a tree with a long name"], "height": [35, 12, None], "tags": [[1], [], None]},
    metadata={"source": "a survey"},
)
_CALLBACKS = dict(arrow_structs.DeviceStream._fields_)


def only_stream(obj):
    return SimpleNamespace(__arrow_c_device_stream__=obj.__arrow_c_device_stream__)


class Batches:
    """A device stream of several arrays, made by replacing the `get_next` of the first one's own stream."""

    def __init__(self, parts, error=0):
        self._arrays, self._error = [part.__arrow_c_device_array__()[1] for part in parts], error
        self.capsule = parts[0].__arrow_c_device_stream__()
        self._callback = arrow_structs.stream_in(self.capsule).get_next = _CALLBACKS["get_next"](self._get_next)

    def _get_next(self, stream, out):
        if not self._arrays:
            return self._error
        struct = arrow_structs.struct_in(capsule := self._arrays.pop(0))
        ctypes.memmove(out, ctypes.addressof(struct), ctypes.sizeof(struct))
        struct.array.release = None
        del capsule
        return 0

    def __arrow_c_device_stream__(self, requested_schema=None):
        return self.capsule


def let_go():
    for _ in range(2):  # the first wait lets a capsule go, and the second what that held
        gc.collect()
        colops.synchronize()
    gc.collect()


needs_dlpack_1 = pytest.mark.skipif(np.__version__.startswith("2.0."), reason="this NumPy has only the older DLPack")


@needs_dlpack_1
@pytest.mark.parametrize("copy", [None, False, True])
def test_dlpack_copies_only_when_asked(xp, copy):
    column = colops.column([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int32(), 2))
    taken = xp.from_dlpack(column[1:], copy=copy)
    assert taken.tolist() == [[3, 4], [5, 6]]
    taken.fill(0)
    assert rows_of(column)[1] == ([3, 4] if copy else [0, 0])
    assert xp.from_dlpack(column[:0], copy=copy).shape == (0, 2)


@needs_dlpack_1
@pytest.mark.parametrize("copy", [False, True])
def test_dlpack_flags_a_copy(copy):
    capsule = colops.column([1, 2]).__dlpack__(max_version=(1, 0), copy=copy)
    if not is_capsule(capsule, b"dltensor_versioned"):
        pytest.skip("the simulated GPU makes no capsules")
    assert ctypes.c_uint64.from_address(pointer_in(capsule, b"dltensor_versioned") + 24).value == 2 * copy


@needs_dlpack_1
def test_dlpack_to_another_device(context):
    column = colops.column([1, 2])
    assert np.from_dlpack(column, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError, match=r"use to\(device\)"):
        column.__dlpack__(dl_device=(2, 99))
    if context.device != "cpu":
        with pytest.raises(BufferError, match="only as a copy"):
            np.from_dlpack(column, device="cpu", copy=False)
        with pytest.raises(colops.NullValueError):
            np.from_dlpack(colops.column([1, None]), device="cpu")


@pytest.mark.gpu
@pytest.mark.large
def test_the_array_interface_is_followed_without_a_wait(xp):
    producer = xp.cuda.Stream(non_blocking=True)
    for value, hold in enumerate((False, True)):  # the first round warms up
        with held(producer) if hold else nullcontext():
            with producer:
                array = xp.full(3, value + 5)
                offer = SimpleNamespace(array=array, __cuda_array_interface__=array.__cuda_array_interface__)
            copy = colops.concat([colops.column(offer)])
        assert rows_of(copy) == [value + 5] * 3


@pytest.mark.parametrize("arrow", [TREES, TREES[:0], TREES.select([])], ids=["rows", "no rows", "no columns"])
def test_pyarrow_takes_a_table_as_a_batch(arrow):
    batch = pa.record_batch(colops.table(arrow))
    assert batch.num_rows == arrow.num_rows and pa.table(batch).equals(arrow, check_metadata=True)


def test_pyarrow_casts_a_batch_to_the_schema_that_it_asked_for():
    schema = pa.schema({"height": pa.float64()})
    assert pa.record_batch(colops.table(TREES).select(["height"]), schema=schema).schema == schema


def test_other_consumers_get_the_data_where_it_is(context):
    table, expected = colops.table(TREES), arrow_structs.ON_CPU if context.device == "cpu" else arrow_structs.ON_CUDA
    exports = (
        table.__arrow_c_device_array__(),
        table.__arrow_c_device_array__(None),
        table.__arrow_c_device_array__(requested_schema=None),
    )
    assert [arrow_structs.struct_in(capsule).device_type for _, capsule in exports] == [expected] * 3


def test_an_import_moves_the_struct_and_releases_it_last(xp):
    numbers = xp.arange(3)
    alive, capsules = weakref.ref(numbers), colops.column(numbers).__arrow_c_device_array__()
    struct = arrow_structs.struct_in(capsules[1])
    with Call("test") as call:
        offer = SimpleNamespace(__arrow_c_device_array__=capsules.__iter__)
        column = colops.Column(pa.int64(), arrow_device_in.DeviceArrayCapsule(offer)._import(call, as_table=False))
    assert not struct.array.release
    ctypes.memset(ctypes.addressof(struct), 0, ctypes.sizeof(struct))  # its owner may now reuse it
    del numbers, capsules, offer, struct, call
    let_go()
    assert alive() is not None and rows_of(column) == [0, 1, 2]
    del column
    let_go()
    assert alive() is None


@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_a_stream_of_several_arrays_becomes_one_column(type):
    array = random_array(Random(0), type, 70)
    column = colops.column(array)
    assert rows_of(colops.column(only_stream(column))) == rows_of(array)
    assert rows_of(colops.column(Batches([column[:33], column[:0], column[33:]]))) == rows_of(array)


@pytest.mark.parametrize("arrow", [TREES, TREES[:0], TREES.select([])], ids=["rows", "no rows", "no columns"])
def test_a_table_through_a_device_stream(arrow):
    table = colops.table(arrow)
    assert_same(again := colops.table(only_stream(table)), arrow)
    assert again.schema.metadata == arrow.schema.metadata
    twice = colops.table(Batches([table, table]))
    assert twice.num_rows == 2 * arrow.num_rows and rows_of(twice) == 2 * rows_of(arrow)


def test_a_stream_with_no_arrays_is_an_empty_table():
    stream = Batches([colops.table(TREES)])
    stream._arrays.clear()
    assert_same(colops.table(stream), TREES[:0])


def test_a_stream_that_fails_or_was_taken_or_has_null_rows_is_refused():
    stream = Batches([colops.table(TREES)], errno.EIO)
    with pytest.raises(OSError, match="the Arrow stream failed"):
        colops.table(stream)
    with pytest.raises(ValueError, match="released"):
        colops.table(stream)
    with pytest.raises(colops.NullValueError, match="null as a whole"):
        colops.table(only_stream(colops.column([{"a": 1}, None])))
    with pytest.raises(TypeError, match="structs"):
        colops.table(only_stream(colops.column([1])))


def test_a_stream_that_nobody_takes_lets_its_data_go(xp):
    numbers = xp.arange(3)
    alive, capsule = weakref.ref(numbers), colops.column(numbers).__arrow_c_device_stream__()
    del numbers
    let_go()
    assert alive() is not None
    del capsule
    let_go()
    assert alive() is None


@pytest.mark.gpu
def test_streams_from_another_device():
    on_gpu = colops.table(TREES)
    with colops.Context("cpu"):
        from_host = Batches([colops.table(TREES)])
        with pytest.raises(ValueError, match="cpu cannot read"):
            colops.table(only_stream(on_gpu))
    assert_same(uploaded := colops.table(from_host), TREES)
    assert uploaded.device == on_gpu.device


def test_a_frame_may_have_a_column_called_is_cpu():
    frame = pytest.importorskip("pandas").DataFrame({"is_cpu": [True, False]})
    assert rows_of(colops.table(frame)["is_cpu"]) == [True, False]


def rows_of_dense(type, dense):
    with Call("test") as call:
        return rows_of(
            colops.Column(type, TableData.from_storages(call, dense.length, [from_dense(call, type, dense)]))
        )


def dense_for_cudf(column):
    with Call("test") as call:
        dense = to_dense(call, column.type, column._data.acquire_columns(call)[0], len(column))
        return push_nulls_down(call, column.type, dense)


FIELDS = pa.array([{"n": 5, "s": "a rather long string", "l": [1, 2], "inner": {"b": True}}] * 2)
NULL_STRUCTS = pa.StructArray.from_arrays(FIELDS.flatten(), fields=FIELDS.type, mask=pa.array([False, True]))


def test_the_fields_of_a_null_struct_are_null_and_empty_for_cudf():
    dense = dense_for_cudf(colops.column(NULL_STRUCTS))
    found = [rows_of_dense(field.type, child) for field, child in zip(FIELDS.type, dense.children, strict=True)]
    assert found == [field.to_pylist() for field in NULL_STRUCTS.flatten()]
    _, strings, lists, inner = dense.children
    assert strings.data.size == len("a rather long string") and lists.children[0].length == 2
    assert rows_of_dense(pa.bool_(), inner.children[0]) == [True, None]


def test_so_are_those_of_a_null_struct_in_a_list():
    dense = dense_for_cudf(colops.column(pa.ListArray.from_arrays([0, 2], NULL_STRUCTS)))
    assert rows_of_dense(pa.int64(), dense.children[0].children[0]) == [5, None]
