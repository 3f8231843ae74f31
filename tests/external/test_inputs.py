"""What the calls beyond memory take, and what they do with data that fits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from external_model import CALLS, assert_same_rows, collected, keys_of, numbered
from helpers import rows_of

import colops
from colops import external

ARROW = numbered(keys_of("distinct", 6000))
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.mark.large
@each_call
@pytest.mark.parametrize("kind", ["file", "table", "arrow", "reader", "pandas", "polars"])
def test_each_kind_of_input_beyond_the_limit(limited, call, kind, tmp_path):
    pq.write_table(ARROW, path := tmp_path / "one row group.parquet", use_dictionary=False, data_page_size=2**14)
    given = {"file": colops.ParquetFile(path), "table": colops.table(ARROW), "arrow": ARROW}
    if kind in ("pandas", "polars"):
        given[kind] = pytest.importorskip(kind).DataFrame(ARROW.to_pydict())
    with limited() as context:
        found = collected(call(external, given.get(kind, ARROW.to_reader(500))))
    assert context.stats.peak_bytes <= 2**17
    assert_same_rows(
        found, call(colops, colops.table(given[kind] if kind in ("pandas", "polars") else ARROW)).to_arrow()
    )


@pytest.mark.large
@pytest.mark.ordering
@pytest.mark.parametrize("place", ["after the block", "on a thread", "in a later block"])
def test_the_limit_holds_wherever_the_tables_are_taken(limited, place):
    with limited() as context:
        tables = external.sort(ARROW, "key")
        if place == "on a thread":
            with ThreadPoolExecutor(1) as pool:
                found = pool.submit(collected, tables).result()
    if place == "after the block":
        found = collected(tables)
    elif place == "in a later block":
        with limited() as context:
            found = collected(tables)
    assert context.stats.spilled_bytes and context.stats.peak_bytes <= 2**17
    assert found.equals(ARROW.sort_by("key"))


@pytest.mark.large
@pytest.mark.parametrize("by", ["key", "kind"])
@pytest.mark.parametrize(("is_ordered", "entries"), [(False, 600), (True, 200)])
def test_a_dictionary_that_fits_once_is_not_held_for_each_run(limited, is_ordered, entries, by):
    names = pa.array([f"{n:40}" for n in range(entries)])
    arrow = ARROW.append_column(
        "kind", pa.DictionaryArray.from_arrays(ARROW["key"].to_numpy() % entries, names, ordered=is_ordered)
    )
    with limited(3 * 2**16):
        found = collected(external.sort(arrow, by))
    assert rows_of(found) == rows_of(colops.sort(colops.table(arrow), by))


@pytest.mark.large
@each_call
def test_transfers_wait_for_memory_that_other_work_has_taken(limited, call, monkeypatch):
    def in_turn_only(transfer):
        def run(*arguments):
            if colops.current_context()._reads_ahead:
                raise MemoryError
            return transfer(*arguments)

        return run

    monkeypatch.setattr(external.runs, "download_together", in_turn_only(external.runs.download_together))
    monkeypatch.setattr(external.parts, "load_ranges", in_turn_only(external.parts.load_ranges))
    with limited():
        found = collected(call(external, ARROW))
    assert_same_rows(found, call(colops, colops.table(ARROW)).to_arrow())


def test_a_device_that_seems_full_still_takes_many_rows_at_once(context, monkeypatch):
    monkeypatch.setattr(type(context._stream.device), "free_bytes", lambda device: 0)
    assert list(map(len, external.sort(ARROW[:50], "key"))) == [50]


@pytest.mark.large
def test_a_row_that_cannot_fit_is_reported_once_by_chained_calls(limited):
    with limited(), pytest.raises(MemoryError, match=r"^external\.unique ran out.*Each row") as caught:
        list(external.sort(external.unique(iter([pa.table({"text": ["x" * 2**18]})]))))
    assert str(caught.value).count("raise memory_limit") == 1


@pytest.mark.ordering
@each_call
@pytest.mark.parametrize("limit", [2**15, 2**22, None])
def test_only_data_that_does_not_fit_spills(limited, call, limit):
    arrow = ARROW[:600]
    with limited(limit) as context:
        found = collected(call(external, [colops.table(arrow[start : start + 100]) for start in range(0, 600, 100)]))
    assert bool(context.stats.spilled_bytes) == (limit == 2**15)
    assert_same_rows(found, call(colops, colops.table(arrow)).to_arrow())


@each_call
def test_no_rows_give_one_table_and_no_tables_an_error(call):
    empty = colops.table(ARROW[:0])
    assert [own.to_arrow() for own in call(external, [empty, empty])] == [call(colops, empty).to_arrow()]
    with pytest.raises(ValueError, match="no table"):
        list(call(external, iter([])))
    with pytest.raises(TypeError, match="a Table, a ParquetFile or an iterable of tables, not a str"):
        call(external, "rows.parquet")


def test_a_wrong_name_is_an_error_at_once():
    with pytest.raises(KeyError, match="no column 'x'"):
        external.sort(colops.table(ARROW[:1]), "x")


def test_tables_that_differ_are_named():
    with pytest.raises(TypeError, match=r"tables of source differ.*int64.*double in part 2"):
        list(external.sort(colops.table({"a": values}) for values in ([1], [2], [0.5])))


def test_a_generator_may_reuse_its_memory(xp):
    def tables(array=xp.zeros(3, np.int64)):  # noqa: B008
        for number in (2, 1, 3):
            array[:] = number
            yield colops.table({"a": array})

    assert rows_of(colops.concat(external.sort(tables()))["a"]) == [1] * 3 + [2] * 3 + [3] * 3


@pytest.mark.large
@each_call
def test_narrow_dictionaries_with_more_values_than_one_can_hold(limited, call):
    def tables():
        for start in range(0, 3000, 100):
            keys = pa.array([f"key {start + n * 7 % 100}" for n in range(100)]).dictionary_encode()
            yield colops.table(numbered(keys.cast(pa.dictionary(pa.int8(), pa.string()))))

    expected = call(colops, colops.concat(tables())).to_arrow()
    with limited():
        assert_same_rows(collected(call(external, tables())), expected)


@pytest.mark.large
def test_the_median_of_a_large_group_of_nulls(limited):
    with limited():
        nulls = [colops.table({"v": pa.nulls(500, pa.int32())})] * 20
        (found,) = external.aggregate(nulls, [], {"median": ("v", "median"), "distinct": ("v", "count_distinct")})
        assert found.to_arrow().to_pylist() == [{"median": None, "distinct": 0}]


@each_call
def test_progress(call, capsys):
    pytest.importorskip("tqdm")
    list(call(external, colops.table(ARROW[:700]), progress=True))
    assert ": read: 100%" in (shown := capsys.readouterr().err) and ": given: " in shown


def test_writing_an_iterable_changes_nothing_if_it_fails(tmp_path):
    def tables(fails):
        yield from (colops.table(ARROW[:5]), ARROW[5:9])
        if fails:
            raise ZeroDivisionError

    for where, options in ((tmp_path / "file.parquet", {}), (f"{tmp_path}/folder/", {"existing": "replace"})):
        paths = colops.write_parquet(tables(False), where, **options)
        with pytest.raises(ZeroDivisionError):
            colops.write_parquet(tables(True), where, **options)
        with pytest.raises(ValueError, match="no table"):
            colops.write_parquet(iter([]), where, **options)
        assert rows_of(colops.read_parquet(where)) == rows_of(colops.read_parquet(paths)) == rows_of(ARROW[:9])
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 2
