"""The conversions that a training loop needs: dictionaries of numbers, narrower vectors, and PyTorch's own types."""

import datetime

import numpy as np
import pyarrow as pa
import pytest

import colops


def test_a_dictionary_of_numbers_goes_to_an_array_as_its_values(context, xp):
    parts = [colops.column(pa.array(values, pa.int16()).dictionary_encode()) for values in ([7, 9, 7], [5, None, 9])]
    joined = colops.concat(parts)
    assert parts[0].to_array().dtype == np.int16 and xp.from_dlpack(parts[0][1:]).tolist() == [9, 7]
    assert joined[1:].to_array(fill_null=-1).tolist() == [9, 7, 5, -1, 9]
    vectors = pa.FixedSizeListArray.from_arrays(pa.array([0.5, 1.5, 1.5, 2.5]).dictionary_encode(), 2)
    assert colops.column(vectors).to_array().tolist() == [[0.5, 1.5], [1.5, 2.5]]
    assert colops.column(pa.array([datetime.date(1970, 1, 3)]).dictionary_encode()).to_storage().tolist() == [2]
    with pytest.raises(colops.NullValueError, match="row 4"):
        joined.to_array()
        colops.synchronize()
    with pytest.raises(TypeError, match=r"not dictionary<values=string"):
        colops.column(pa.array(["a"]).dictionary_encode()).to_array()


def test_a_partition_key_reaches_an_array(tmp_path):
    colops.write_parquet(colops.table({"label": [3, 8], "x": [1, 2]}), tmp_path / "t", partition_by="label")
    assert colops.read_parquet(tmp_path / "t")["label"].to_array().tolist() == [3, 8]


@pytest.mark.parametrize(("given", "wanted"), [("f8", "f4"), ("f4", "f2"), ("f4", "f8"), ("i2", "i8")])
def test_vectors_convert_as_flat_columns_do(given, wanted):
    values, items = (np.random.default_rng(0).random((40, 2, 3)) * 99).astype(given), pa.from_numpy_dtype(wanted)
    valid = np.arange(40) % 7 != 0
    expected = [row if is_valid else None for row, is_valid in zip(values.astype(wanted).tolist(), valid, strict=True)]
    source, whole = colops.column(values, valid=valid)[5:], pa.list_(pa.list_(items, 3), 2)
    for type in (items, whole):
        converted = colops.column(source, type)
        assert converted.type == whole and converted.to_arrow().to_pylist() == expected[5:]
    with pytest.raises(TypeError, match="cannot be converted"):
        colops.column(source, pa.list_(pa.list_(items, 2), 3))


def test_vectors_keep_null_items_and_may_be_tensors():
    vectors = colops.column(pa.array([[0.1, None]], pa.list_(pa.float64(), 2)))
    assert colops.column(vectors, pa.float32()).to_arrow().to_pylist() == [[float(np.float32(0.1)), None]]
    tensors = colops.column(np.full((1, 2, 2), 0.1), pa.fixed_shape_tensor(pa.float64(), [2, 2]))
    narrow = colops.column(tensors, type := pa.fixed_shape_tensor(pa.float32(), [2, 2]))
    assert narrow.type == type and narrow.to_numpy().tolist() == [[float(np.float32(0.1))] * 4]
    with pytest.raises(TypeError, match="cannot be converted"):
        colops.column(colops.column(np.ones((1, 2), "i8")), pa.int32())


@pytest.mark.large
def test_a_torch_device_names_a_device(context):
    torch = pytest.importorskip("torch")
    table, own = colops.table({"a": [1]}), torch.device(context.device)
    assert table.to(torch.device("cpu", 0)).device == "cpu" and table.to(own) is table
    assert colops.Context(own).device == context.device
    with pytest.raises(ValueError, match="meta"):
        table.to(torch.device("meta"))


@pytest.mark.large
@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn"])
def test_floats_that_arrow_lacks_are_refused_by_name(context, name):
    torch = pytest.importorskip("torch")
    tensor = torch.ones(2, 4, device=context.device).to(getattr(torch, name))
    for use in (colops.column, lambda given: colops.table({"x": given})):
        with pytest.raises(TypeError, match=rf"no {name}; convert .*float\(\)"):
            use(tensor)


@pytest.mark.ordering
@pytest.mark.parametrize("limit", [None, 2**20])
def test_columns_that_share_a_transfer(context, limit):
    """Their sizes are round, so that a pool may put them end to end."""
    numbers = [np.arange(2**13) * (number + 1) for number in range(20)]
    columns = [pa.chunked_array(np.split(own, [5, 4096])) for own in numbers]
    table = pa.table([*columns, columns[3].cast(pa.string())], [f"c{number}" for number in range(21)])
    with colops.Context(context.device, memory_limit=limit):
        assert colops.table(table).to_arrow() == table
