import random
from collections import Counter

import polars as pl
import pytest

from metricgate.audit import matching

SCHEMA = {"a": pl.String, "b": pl.String, "value": pl.Float64}


def numbered(rows):
    seen = Counter()
    for *key, value in rows:
        seen[tuple(key)] += 1
        yield (*key, seen[tuple(key)]), value


@pytest.mark.parametrize("seed", range(20))
def test_rows_differ_as_two_dictionaries_do(seed, monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_AT_ONCE", 7)
    draw = random.Random(seed)
    texts, values = [None, "", "x", "y"], [None, 0.0, 1.0]
    sides = [
        [(*draw.choices(texts, k=2), draw.choice(values)) for _ in range(draw.choice([0, 3, 30]))]
        for _ in range(2)
    ]
    if seed % 3 == 0:
        sides[1] = [(a, b, draw.choice(values)) for a, b, _ in sides[0]]
    old, new = (dict(numbered(rows)) for rows in sides)
    expected = [
        (*key[:2], "changed" if key in old else "added", old.get(key), value)
        for key, value in new.items()
        if key not in old or old[key] != value
    ]
    expected += [(*key[:2], "removed", value, None) for key, value in old.items() if key not in new]

    frames = (pl.DataFrame(rows, SCHEMA, orient="row") for rows in sides)
    found = matching.differing(*frames, ["a", "b"], ["value"])
    assert found.select("a", "b", "change", "value_before", "value_after").rows() == expected
