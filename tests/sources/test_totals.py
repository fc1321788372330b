import numpy as np
import pytest

from metricgate.core.errors import DataError
from metricgate.sources.formats import text, totals

KEYS = {"task": "regression", "score": None, "prediction": "p"}


def sales(countries=4, shops=6, seed=0):
    chance = np.random.default_rng(seed)
    return [chance.uniform(50, 150, (shops, 2)).round(2) for _ in range(countries)]


def sheet(groups, *, above=False, summary=np.sum):
    """Rows of a kind, a truth and a prediction."""
    rows = []
    for group in groups:
        shops, total = [("shop", *row) for row in group], [("sub", *summary(group, axis=0))]
        rows += total + shops if above else shops + total
    return rows


def total(groups, kind="all"):
    return [(kind, *np.vstack(groups).sum(axis=0))]


def write(folder, rows, form=".2f"):
    lines = "".join(f"{kind},{y:{form}},{p:{form}}\n" for kind, y, p in rows)
    return folder.write("data.csv", "kind,y,p\n" + lines)


def find(numbers):
    with np.errstate(all="ignore"):
        return totals.find_totals(numbers.astype(float), np.zeros(numbers.shape[1])).tolist()


G = sales()
SHOPS = [("shop", *row) for row in np.vstack(G)]
LAYOUTS = {
    "below": sheet(G),
    "below, with a grand total": sheet(G) + total(G),
    "above": sheet(G, above=True),
    "above, under a grand total": total(G) + sheet(G, above=True),
    "a pivot table": sheet(G, above=True) + total(G),
    "three levels": [
        *sheet(G[:2]),
        *total(G[:2], "region"),
        *sheet(G[2:]),
        *total(G[2:], "region"),
        *total(G),
    ],
    "groups of one": sheet([G[0][:1], *G[1:], G[0][1:2]]),
    "a group of one with no subtotal": SHOPS[:1] + sheet(G[1:]),
    "negative terms": sheet([group - 100 for group in G]),
    "a total first": total(G) + SHOPS,
    "a total sorted among the rows": SHOPS[:9] + total(G) + SHOPS[9:],
    "subtotals at the end": SHOPS + [row for row in sheet(G) if row[0] == "sub"],
    "averages": sheet(G, summary=np.mean),
    "one average": sheet([np.vstack(G)], summary=np.mean),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_refused_until_where_leaves_out_every_one(folder, layout):
    rows = LAYOUTS[layout]
    path = write(folder, rows)
    for kind in {row[0] for row in rows} - {"shop"}:
        lines = [f"line {n}" for n, row in enumerate(rows, 2) if row[0] == kind]
        with pytest.raises(DataError, match=rf"^data\.csv: {', '.join(lines)} (is|are) "):
            folder.read({"path": path, "where": f"kind IN ('shop', '{kind}')"}, **KEYS)
    read = folder.read({"path": path, "where": "kind = 'shop'"}, **KEYS)
    assert len(read["y"]) == sum(row[0] == "shop" for row in rows)


def test_subtotals_of_values_that_were_rounded_for_display(folder):
    with pytest.raises(DataError, match="line 8, line 15, line 22, line 29 are totals"):
        folder.read(write(folder, sheet(G), ".0f"), **KEYS)


@pytest.mark.parametrize("above", [False, True])
def test_a_group_may_span_batches(folder, monkeypatch, above):
    monkeypatch.setattr(text, "HEAD_BYTES", 2000)
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    with pytest.raises(DataError, match="and 2 more are totals"):
        folder.read(write(folder, sheet(sales(7, 700), above=above)), **KEYS)


def test_the_total_of_a_file_that_is_too_long_to_hold(folder, monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 500)
    monkeypatch.setattr(text, "BLOCK_BYTES", 500)
    monkeypatch.setattr(totals, "_SHEET_ROWS", 50)
    with pytest.raises(DataError, match="line 402 is the sum"):
        folder.read(write(folder, sheet(sales(1, 400))), **KEYS)


def test_subtotals_of_small_counts_and_of_one_column():
    chance = np.random.default_rng(1)
    for draw in (lambda: chance.poisson(3, (10, 2)), lambda: chance.random((10, 1)).round(4)):
        groups = [draw() for _ in range(6)]
        numbers = np.vstack([np.vstack([group, group.sum(axis=0)]) for group in groups])
        assert find(numbers) == list(range(10, 66, 11))


@pytest.mark.parametrize("rows", [12, 60, 1000])
def test_clean_data_has_no_totals(rows):
    chance = np.random.default_rng(rows)
    for _ in range(8):
        counts = chance.poisson(2, (rows, 2))
        for numbers in (
            counts,
            counts > 1,
            counts - 2,
            counts / 3,
            counts * 9.99,
            counts[:, [0, 0]] * 1000,
            np.sort(counts, axis=0),
            np.repeat(chance.lognormal(3, 1, (rows // 2, 2)), 2, axis=0),
            chance.normal(size=(rows, 2)).round(1),
        ):
            assert find(numbers) == []


def test_the_total_of_a_table_of_counts(folder):
    content = "y,p,n\na,a,40\na,b,31\nb,a,22\nb,b,35\nAll,All,128\n"
    with pytest.raises(DataError, match="line 6 is the sum"):
        folder.read_text(content, **{**KEYS, "task": "multiclass"}, weight="n")
