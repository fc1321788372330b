import pickle
import random
from datetime import date

import polars as pl
import pytest

from metricgate.core.errors import ConfigError, DataError
from metricgate.sources import keep_inputs, open_dataset, unparsed_column
from metricgate.sources.joins import key_index

pytestmark = pytest.mark.usefixtures("either_way")

SCORED = "id,p,country\n007,0.1,DE\n07,0.2,DE\n7,0.3,FR\n"
OUTCOMES = "id,y\n7,c\n007,a\n07,b\n8,d\n"


def joined(folder, left=SCORED, right=OUTCOMES, dataset=None, evaluation=None, **join):
    def write(name, content):
        return folder.write(f"{name}.{'csv' if isinstance(content, str) else 'parquet'}", content)

    join = {"dataset": "outcomes", "key": "id", **join}
    data = {"path": write("scored", left), "join": [join], **(dataset or {})}
    return folder.read(data, {"outcomes": write("outcomes", right)}, **(evaluation or {}))


def test_keys_007_07_and_7_are_three_keys(folder):
    assert joined(folder) == {"y": ["a", "b", "c"], "p": [0.1, 0.2, 0.3]}
    assert folder.provenance.joins == [
        {"dataset": "data", "joined": "outcomes", "coverage": 1.0, "used": 0.75}
    ]
    assert [row["dataset"] for row in folder.provenance.inputs] == ["data", "outcomes"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        (OUTCOMES + "07,x\n", r'is repeated in 2 of 5 rows \(line 4: "07", line 6: "07"\)'),
        (OUTCOMES + ",x\n", r"outcomes\.csv: the join key id is missing in 1 of 5 rows \(line 6"),
        ("id,y\n007,a\n7,c\n", r'1 of 3 rows have no match in outcomes by id \(line 3: "07"\)'),
        ("key,y\n7,c\n", r'outcomes\.csv: there is no column "id"'),
    ],
)
def test_a_repeated_or_missing_key_is_an_error_with_examples(folder, right, message):
    with pytest.raises(DataError, match=message):
        joined(folder, right=right)


def test_min_coverage_lets_rows_go_and_says_so(folder):
    right = "id,y\n007,a\n7,c\n"
    assert joined(folder, right=right, min_coverage=0.6)["p"] == [0.1, 0.3]
    assert folder.provenance.joins[0]["coverage"] == 2 / 3
    assert "1 of 3 rows have no match" in folder.provenance.warnings[0]
    with pytest.raises(DataError, match=r"Coverage is 0\.6666, and min_coverage is 0\.7"):
        joined(folder, right=right, min_coverage=0.7)


def test_fill_is_for_rows_without_a_match_only(folder):
    assert joined(folder, right="id,y\n007,1\n7,\n", fill={"y": 0})["y"] == ["1", "0", None]
    typed = {"id": ["7", "0007"], "y": [True, True]}
    assert joined(folder, right=typed, fill={"y": 0})["y"] == [False, False, True]
    with pytest.raises(ConfigError, match='y must be true or false, but its fill is "maybe"'):
        joined(folder, right=typed, fill={"y": "maybe"})
    with pytest.raises(DataError, match='no column "z"'):
        joined(folder, fill={"z": 0})


def test_fill_does_not_hide_broken_keys(folder):
    with pytest.raises(DataError, match=r"key id is missing \(line 5: empty\)"):
        joined(folder, left=SCORED + ",0.4,FR\n", fill={"y": 0})
    with pytest.raises(DataError, match="some would if case, leading zeros and decimals"):
        joined(folder, right="id,y\n7.0,1\n", fill={"y": 0})
    assert joined(folder, right="id,y\n8,1\n", fill={"y": 0}, min_coverage=0)["y"] == ["0"] * 3
    assert "all were filled" in folder.provenance.warnings[0]


def test_coverage_is_of_the_rows_that_where_keeps(folder):
    right = "id,y\n007,a\n07,b\n"
    assert joined(folder, right=right, dataset={"where": "country = 'DE'"})["y"] == ["a", "b"]
    with pytest.raises(DataError, match="1 of 3 rows have no match"):
        joined(folder, right=right, dataset={"where": "y <> 'b'"})


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([7, 8], ["8", "7"]),
        ([7.0, 8.0], [8, 7]),
        (pl.Series([7, 8], dtype=pl.UInt64), pl.Series([8, 7], dtype=pl.Int8)),
        (pl.Series(["a", "b"], dtype=pl.Categorical), ["b", "a"]),
        ([date(2025, 1, 7), date(2025, 1, 8)], ["2025-01-08", "2025-01-07"]),
    ],
)
def test_keys_typed_differently_on_the_two_sides(folder, left, right):
    assert joined(folder, {"id": left, "p": [0.1, 0.2]}, {"id": right, "y": [0, 1]})["y"] == [1, 0]


def test_padded_text_against_a_number_needs_a_declared_type(folder):
    left, right = "id,p\n007,0.1\n", {"id": [7], "y": [1]}
    with pytest.raises(DataError, match=r'text such as "007".*types: \{id: integer\}'):
        joined(folder, left, right, fill={"y": 0})
    assert joined(folder, left, right, dataset={"types": {"id": "integer"}})["y"] == [1]


def test_a_column_on_both_sides_must_be_qualified(folder):
    left = "id,p,y\n7,0.1,stale\n"
    with pytest.raises(ConfigError, match=r"Write data\.y or outcomes\.y"):
        joined(folder, left)
    read = joined(folder, left, evaluation={"truth": "outcomes.y", "slices": ["data.y"]})
    assert read == {"outcomes.y": ["c"], "p": [0.1], "data.y": ["stale"]}


def test_a_bad_cell_on_the_joined_side_reaches_the_row_that_uses_it(folder):
    read = joined(folder, "id,y\n1,1\n2,0\n", "id,p\n2,high\n1,0.5\n3,low\n", min_used=0)
    assert read[unparsed_column("p")] == [None, "high"]
    assert folder.source.expected("p") == "a number in the matching row of outcomes.csv"


def test_keys_that_share_a_hash_are_told_apart(folder, monkeypatch):
    real = key_index.hashes_of
    monkeypatch.setattr(key_index, "hashes_of", lambda keys, seed: real(keys, seed) * (seed > 0))
    assert joined(folder)["y"] == ["a", "b", "c"]


@pytest.fixture
def chain(folder):
    """Orders joined to outcomes by two keys, and to customers, which join their regions."""
    chance = random.Random(5)
    pairs = [(str(n // 3), n % 3) for n in range(90)]
    orders = pl.DataFrame(pairs, ["customer", "visit"], orient="row").with_columns(
        p=pl.Series(chance.random() for _ in pairs)
    )
    outcomes = orders.sample(80, seed=1, shuffle=True).select(
        "customer", "visit", y=pl.col("p") > 0.4
    )
    customers = pl.DataFrame({"customer": map(str, range(30)), "shop": ["a", "b", "c"] * 10})
    shops = pl.DataFrame({"shop": ["a", "b", "c"], "region": ["N", "S", "N"], "size": [1, 2, 3]})
    join = [
        {"dataset": "outcomes", "key": ["customer", "visit"], "min_coverage": 0.5},
        {"dataset": "customers", "key": "customer"},
    ]
    data = {"path": folder.write("orders.parquet", orders), "join": join, "where": "size < 3"}
    others = {
        "outcomes": folder.write("outcomes.parquet", outcomes),
        "customers": {
            "path": folder.write("customers.csv", customers),
            "join": [{"dataset": "shops", "key": "shop"}],
        },
        "shops": folder.write("shops.jsonl", shops),
    }
    expected = orders.join(outcomes, on=["customer", "visit"]).join(customers, on="customer")
    expected = expected.join(shops, on="shop").filter(pl.col("size") < 3)
    return folder.job(data, others, slices=["region"]), expected.select("y", "p", "region")


@pytest.mark.parametrize(("count", "batch_rows"), [(1, 1000), (4, 7)])
def test_several_joins_agree_with_polars_on_any_worker(chain, count, batch_rows):
    job, expected = chain
    source = open_dataset(job, "data")
    parts = [pickle.loads(pickle.dumps(part)) for part in source.parts(count)]
    rows = pl.concat(batch for part in parts for batch in part.batches(batch_rows))
    assert sorted(rows.select(expected.columns).rows()) == sorted(expected.rows())
    found = source.finish([part.tally for part in parts]).joins
    assert [(row["joined"], row["coverage"]) for row in found] == [
        ("outcomes", 80 / 90),
        ("customers", 1.0),
        ("shops", 1.0),
    ]


def test_kept_copies_give_the_same_rows_without_the_files(folder, chain, tmp_path_factory):
    job, _ = chain
    source = open_dataset(job, "data")
    kept = keep_inputs([source], tmp_path_factory.mktemp("kept"))
    again = keep_inputs([open_dataset(job, "data")], tmp_path_factory.mktemp("again"))
    assert [file.read_bytes() for file in kept.values()] == [f.read_bytes() for f in again.values()]
    rows, coverage = folder.scan(source), folder.provenance.joins
    for file in folder.path.iterdir():
        file.unlink()
    assert folder.scan(open_dataset(job, "data", kept=kept), parts=3).equals(rows)
    assert folder.provenance.joins == coverage


def test_a_kept_copy_has_bad_cells_and_rows_of_several_files(folder):
    folder.write("in/day=1/a.csv", "y;p;unused\n1;0,5;x\n1;high;x\n")
    folder.write("in/day=2/b.csv", "y,p,unused\n0,0.25,x\n")
    job = folder.job(str(folder.path / "in"), slices=["day"])
    source = open_dataset(job, "data")
    kept = keep_inputs([source], folder.path)
    copy = open_dataset(job, "data", kept=kept)
    assert folder.scan(copy).equals(folder.scan(source))
    assert copy.file_names == source.file_names
    assert "unused" not in str(pl.read_parquet_schema(kept["data"]))


@pytest.mark.parametrize(("ours", "theirs"), [("007", "7"), ("7", "007"), ("7.0", "7")])
def test_fill_does_not_hide_the_few_keys_that_lost_their_zeros(folder, ours, theirs):
    data = {
        "path": folder.write("data.csv", f"id,p\n123,0.5\n{ours},0.5\n70,0.5\n"),
        "join": [{"dataset": "late", "key": "id", "fill": {"y": "0"}}],
    }
    late = {"path": folder.write("late.csv", f"id,y\n123,1\n{theirs},1\n")}
    with pytest.raises(DataError, match=rf'but for leading zeros .* \(line 3: "{ours}"\)'):
        folder.read(data, {"late": late})
    for kind, expected in (("text", ["1", "0", "0"]), ("integer", ["1", "1", "0"])):
        types = {"types": {"id": kind}}
        assert folder.read(data | types, {"late": late | types})["y"] == expected


@pytest.mark.parametrize(("which", "label"), [("first", "b"), ("last", "z")])
def test_if_repeated_takes_one_row_in_file_order(folder, which, label):
    assert joined(folder, right=OUTCOMES + "07,x\n07,z\n", if_repeated=which)["y"][1] == label
    assert folder.provenance.joins[0]["used"] == 3 / 4


def test_a_wide_side_may_be_repeated_unmatched_and_asked_for_twice(folder):
    left = "id,p\n3,0.1\n9,0.2\n1,0.3\n3,0.4\n"
    right = {"id": [1, 3, 1, 2], "y": [["old"], ["c"], ["a", "b"], ["unused"]]}
    keys = {"task": "multilabel", "prediction": "id", "score": None}
    found = joined(folder, left, right, None, keys, if_repeated="last", fill={"y": "[]"})
    assert found["y"] == [["c"], [], ["a", "b"], ["c"]]


def test_position_joins_rows_by_their_order(folder):
    assert joined(folder, right="y\nc\na\nb\n", key="position")["y"] == ["c", "a", "b"]
    with pytest.raises(DataError, match=r"scored\.csv has 3 rows and outcomes\.csv has 4"):
        joined(folder, right="y\nc\na\nb\nd\n", key="position")
    both = "position,p\n2,0.1\n1,0.2\n", "position,y\n1,a\n2,b\n"
    assert joined(folder, *both, key="position")["y"] == ["b", "a"]
    assert joined(folder, *both, key="row order")["y"] == ["a", "b"]


def test_several_files_have_no_position(folder):
    for n in (2, 10):
        folder.write(f"part-{n}.csv", "y\na\n")
    data = {"path": folder.write("scored.csv", "p\n0.1\n0.2\n")}
    data["join"] = {"dataset": "outcomes", "key": "position"}
    with pytest.raises(DataError, match="it is 2 files, whose rows have no sure order"):
        folder.read(data, {"outcomes": str(folder.path / "part-*.csv")})


def test_empty_lines_in_different_places_do_not_shift_the_positions(folder):
    left = "p\n0.1\n\n0.3\n0.4\n"
    with pytest.raises(DataError, match=r"scored\.csv has an empty line above line 4"):
        joined(folder, left, "y\na\nb\n\nd\n", key="position")
    assert joined(folder, left, "y\na\n\nc\nd\n", key="position")["y"] == ["a", "c", "d"]
