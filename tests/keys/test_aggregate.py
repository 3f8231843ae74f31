from decimal import Decimal
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from group_model import Reducer, assert_reduced, groups_of
from helpers import ALL_TYPES, random_array, rows_of, using
from key_model import KEY_TYPES, SORTED_TYPES, repeating_array

import colops
from colops.kernels.groups import grouping

NUMBERS = [
    t
    for t in KEY_TYPES
    if any(word in str(t) for word in ("int8", "int16", "int32", "int64", "float", "double", "decimal", "bool", "null"))
    and "string" not in str(t)
]


def check(by, values, functions):
    arrow = pa.table({**{f"k{n}": key for n, key in enumerate(by)}, "v": values})
    names, groups, reduce = arrow.column_names[:-1], groups_of(by, len(values)), Reducer(values)
    columns = {"rows": "count", **{function: ("v", function) for function in functions}}
    found = colops.aggregate(colops.table(arrow), names, columns).to_arrow()
    found.validate(full=True)
    assert found.column_names == [*names, *columns]
    assert found["rows"].to_pylist() == list(map(len, groups))
    for name, key in zip(names, by, strict=True):
        shown = rows_of(key)
        assert found[name].type == key.type and rows_of(found[name]) == [shown[rows[0]] for rows in groups]
    for function in functions:
        assert_reduced(found[function], function, [reduce(function, rows) for rows in groups])
    return found


def random_groups(random, size):
    return pa.array(random.choices(range(random.choice([3, 20, size + 1])), k=size), pa.int32())


def total(values, function="sum", type=None):
    table = colops.table({"v": pa.array(values, type)})
    return colops.aggregate(table, [], {"result": ("v", function)}).to_arrow()["result"]


@pytest.mark.parametrize("type", KEY_TYPES, ids=str)
def test_any_type_is_a_key(type):
    random = Random(str(type))
    for size in (0, 1, 150):
        keys = [repeating_array(random, type, size), repeating_array(random, pa.bool_(), size)]
        check(keys[: random.randint(1, 2)], pa.array(range(size), pa.int32()), ["sum", "list"])


@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_functions_of_any_type(type, either_reduction):
    random = Random(str(type))
    functions = ["count", "first", "last", "list", *["count_distinct"] * (type in KEY_TYPES)]
    functions += ["min", "max"] * (type in SORTED_TYPES) + ["any", "all"] * (type in (pa.bool_(), pa.null()))
    values = (repeating_array if type in KEY_TYPES else random_array)(random, type, 300)
    for by in ([], [random_groups(random, 300)]):
        found = check(by, values, functions)
        assert found["first"].type == type and found["list"].type == pa.large_list(type)
    check([], values[:0], functions)


@pytest.mark.parametrize("type", NUMBERS, ids=str)
def test_functions_of_numbers(type, either_reduction):
    random = Random(str(type))
    values = random_array(random, type, 300, nulls=random.choice([0, 0.5]))
    functions = ["mean", "median", "var", "std", *["sum"] * (type not in (pa.int64(), pa.uint64()))]
    for by in ([], [random_groups(random, 300)], [pa.array(np.arange(300) // 3)]):
        check(by, values, functions)
    check([], values[:0], functions)


@pytest.mark.parametrize("shape", ["one", "few", "hundreds", "distinct", "half in one", "sorted", "long runs"])
def test_groups_of_any_shape(shape, either_reduction):
    random, rows = np.random.default_rng(0), np.arange(4500)
    keys = {
        "one": rows * 0,
        "few": random.integers(0, 9, len(rows)),
        "hundreds": random.integers(0, 300, len(rows)),
        "distinct": random.permutation(rows),
        "half in one": rows * random.integers(0, 2, len(rows)),
        "sorted": np.sort(random.integers(0, 900, len(rows))),
        "long runs": np.searchsorted([1, 128, 256, 257, 700, 4480], rows, "right"),
    }[shape]
    values = pa.array(random.normal(size=len(rows)), mask=random.random(len(rows)) < 0.3)
    check([pa.array(keys)], values, ["sum", "max", "last"])


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        *[(type, pa.int64()) for type in (pa.int8(), pa.bool_(), pa.null(), pa.dictionary(pa.int8(), pa.int32()))],
        (pa.uint8(), pa.uint64()),
        (pa.float16(), pa.float64()),
        (pa.duration("ms"), pa.duration("ms")),
        (pa.decimal32(7, 2), pa.decimal128(38, 2)),
        (pa.decimal256(30, 2), pa.decimal128(38, 2)),
        (pa.decimal256(30, 50), pa.decimal256(76, 50)),
        (pa.decimal256(50, 2), pa.decimal256(76, 2)),
    ],
    ids=str,
)
def test_the_type_of_a_sum(type, expected):
    assert check([], random_array(Random(0), type, 9), ["sum"])["sum"].type == expected


@pytest.mark.parametrize(
    ("type", "least", "greatest"),
    [
        (pa.int64(), -(2**63), 2**63 - 1),
        (pa.uint64(), 0, 2**64 - 1),
        (pa.decimal128(38, 0), 1 - 10**38, 10**38 - 1),
        (pa.decimal256(76, 0), 1 - 10**76, 10**76 - 1),
    ],
    ids=str,
)
def test_only_a_total_that_does_not_fit_is_an_error(type, least, greatest, either_reduction):
    assert total([greatest - 1, 1], type=type)[0].as_py() == greatest
    assert total([greatest] * 300, "mean", type)[0].as_py() == pytest.approx(greatest, rel=1e-15)
    if least:
        assert total([greatest] * 300 + [-greatest] * 300 + [least], type=type)[0].as_py() == least
    for values in ([greatest, 1], [greatest] * 4, *[[least, -1]] * bool(least)):
        table = colops.table({"k": [0] + [1] * len(values), "v": pa.array([5, *values], type)})
        with pytest.raises(colops.DataError, match="sum in row 1 of column 'all' does not fit"):
            colops.aggregate(table, "k", {"n": "count", "all": ("v", "sum")}).to_arrow()


def test_a_sum_of_floats_keeps_what_rounding_would_lose(either_reduction):
    assert total([1e16, *[1.0] * 999, -1e16])[0].as_py() == 999


@pytest.mark.parametrize("mean", [1e15, 2**62, Decimal("1e15")])
def test_a_large_mean_costs_the_variance_no_digits(mean, either_reduction):
    values = [mean + step for step in [1, 2, 3, 6] * 100]
    assert total(values, "var")[0].as_py() == pytest.approx(3.5 * 400 / 399, rel=1e-13)


def test_floats_have_the_same_bits_in_every_run(either_reduction):
    random = np.random.default_rng(0)
    table = colops.table({"k": random.integers(0, 40, 3000), "v": random.normal(size=3000) ** 15})
    columns = {function: ("v", function) for function in ("sum", "var")}
    first, *others = (rows_of(colops.aggregate(table, "k", columns)) for _ in range(3))
    assert others == [first, first]


def test_the_extremes_of_long_strings_and_of_an_ordered_dictionary(either_reduction):
    texts = ["x" * 40 + end for end in ("b", "a\0", "c", "a")]
    assert [total(texts, function)[0].as_py() for function in ("min", "max")] == [texts[3], texts[2]]
    sizes = pa.DictionaryArray.from_arrays([1, 2, 1], ["small", "medium", "large"], ordered=True)
    assert [total(sizes, function)[0].as_py() for function in ("min", "max")] == ["medium", "large"]


def test_a_null_entry_of_a_dictionary_is_no_value():
    values = pa.DictionaryArray.from_arrays([0, 1, None, 1], [None, "ash"])
    check([values], values, ["count", "count_distinct", "min"])


def test_more_results_than_one_launch_takes(either_reduction):
    table = colops.table({"k": [1, 2, 1], **{f"v{n}": [n, None, 1] for n in range(40)}})
    found = colops.aggregate(table, "k", {f"v{n}": (f"v{n}", "sum") for n in range(40)})
    assert found.to_arrow().to_pydict() == {"k": [1, 2], **{f"v{n}": [n + 1, None] for n in range(40)}}


def test_the_result_shares_nothing_that_can_be_written_to():
    table = colops.table({"k": [1, 1], "v": [2, 3]})
    found = colops.aggregate(table, "k", {"all": ("v", "list"), "first": ("v", "first")})
    colops.scatter(table, [0], {"k": [7], "v": [7]}, inplace=True)
    assert rows_of(found) == [{"k": 1, "all": [2, 3], "first": 2}]


def test_it_waits_once_and_with_no_key_never(context):
    table = colops.table({"k": [1, 2, 1], "v": ["a", "b", "c"]})
    columns = {function: ("v", function) for function in ("list", "count_distinct", "max", "last")}
    for by, waits in (("k", 1), ([], 0)):
        before = context.stats.waits
        colops.aggregate(table, by, columns)
        assert context.stats.waits - before == waits


@pytest.mark.parametrize(
    ("by", "columns", "error", "message"),
    [
        ("kk", {}, KeyError, "no column 'kk'; the nearest is 'k'"),
        (["k", "k"], {}, ValueError, "twice"),
        (None, {}, TypeError, "None is no name"),
        ("items", {}, TypeError, "'items' of list.* cannot be a key"),
        ("k", {"n": ("texts", "sum")}, KeyError, "no column 'texts'; the nearest is 'text'"),
        ("k", {"n": ("text", "sum")}, TypeError, "column 'n': there is no sum of string"),
        ("k", {"n": ("k", "any")}, TypeError, "no any of int64"),
        ("k", {"n": ("items", "max")}, TypeError, "no max of list"),
        ("k", {"n": ("k", "avg")}, ValueError, "one of count, .*mean.*not 'avg'"),
        ("k", {"n": "sum"}, ValueError, r"must be \(column, function\)"),
        ("k", {"n": ("k", sum)}, TypeError, r"must be \(column, function\)"),
        ("k", {"n": ("k", "sum", 2)}, ValueError, "too many"),
        ("k", {"n": ([1, 2], "sum")}, ValueError, "has 2 rows, but the table has 1"),
        ("k", {"k": "count"}, ValueError, "already has a column 'k'"),
        ("k", ["count"], TypeError, "columns is a dict"),
    ],
)
def test_mistakes_are_refused_at_once(by, columns, error, message):
    with pytest.raises(error, match=message):
        colops.aggregate(colops.table({"k": [1], "text": ["a"], "items": [[1]]}), by, columns)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(grouping, "MOST_ROWS", 2)
    with pytest.raises(ValueError, match="at most 2 rows can be joined or grouped at once, not 3"):
        colops.aggregate(colops.table({"k": [1, 2, 3]}), "k", {})


@pytest.mark.parametrize("by", ["k", []])
def test_an_input_that_failed_fails_the_result(by):
    bad = colops.gather(colops.table({"k": [1], "v": [2]}), [0, 5])
    with pytest.raises(colops.OutOfBoundsError):
        colops.aggregate(bad, by, {"n": "count"}).to_arrow()


@pytest.mark.gpu
@pytest.mark.ordering
@pytest.mark.parametrize("function", ["sum", "max", "median", "list", "last", "first", "count_distinct"])
def test_values_from_another_stream_are_followed(first, second, rows, function):
    with using(first):
        made = colops.gather(colops.table({"v": range(1000)}), rows)
    with second:
        (found,) = colops.aggregate(made, [], {"result": ("v", function)}).to_arrow()["result"].to_pylist()
    assert found == Reducer(pa.array(range(1000)))(function, range(1000))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_extreme_has_the_bits_of_the_first_row_with_it(dtype):
    values = np.array([-0.0, 0.0, 0.0, -0.0, -np.nan, np.nan, -2.5, -np.inf], dtype)
    table = colops.table({"pair": np.arange(8) // 2, "value": values})
    found = colops.aggregate(table, "pair", {"min": ("value", "min"), "max": ("value", "max")})
    assert found["min"].to_numpy().tobytes() == values[[0, 2, 4, 7]].tobytes()
    assert found["max"].to_numpy().tobytes() == values[[0, 2, 4, 6]].tobytes()
