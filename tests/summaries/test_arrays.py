from collections import Counter

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from metricgate.core.job import Evaluation
from metricgate.core.task import known_tasks
from metricgate.summaries.arrays import distinct_rows, sort_order
from metricgate.summaries.buckets import BUCKETS, buckets_of
from metricgate.summaries.ordering.sorting import sort_rows
from metricgate.summaries.ordering.steps import key_of, score_of

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
finite = st.floats(allow_nan=False, allow_infinity=False)


@seeded
@given(st.lists(finite | st.integers(0, 9).map(lambda ulps: 1 + ulps * 2**-52), min_size=1))
def test_keys_sort_scores_downwards_to_the_last_bit(scores):
    order, keys = sort_order(key_of(np.array(scores)))
    assert order.tolist() == sorted(range(len(scores)), key=lambda at: -scores[at])
    assert score_of(keys).tolist() == sorted(scores, reverse=True)


@seeded
@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(-(2**63), 2**63 - 1) | st.integers(0, 2),
            st.none() | st.sampled_from("abc"),
            st.none() | st.booleans(),
            st.sampled_from([0, 2**30]),
        ),
        min_size=1,
    )
)
def test_rows_get_the_same_number_exactly_when_they_are_equal(rows):
    types = {"a": pl.Int64, "b": pl.String, "c": pl.Boolean, "d": pl.UInt32}
    columns = pl.DataFrame(rows, schema=types, orient="row").get_columns()
    numbers, examples = distinct_rows([*columns, columns[3], columns[3]])
    assert len(examples) == len(set(rows))
    assert [rows[at] for at in examples[numbers]] == rows


@seeded
@given(
    st.lists(
        st.tuples(
            finite | st.floats(0, 1, width=32), st.integers(0, 127), st.integers(0, 2**16 - 1)
        )
        | st.tuples(st.sampled_from([0.25, 0.5]), st.integers(0, 1), st.just(0)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([1, 100]),
)
def test_sorting_loses_no_row_whether_or_not_equal_ones_are_counted(rows, copies):
    scores, tags, cells = zip(*rows * copies, strict=True)
    given = {"key": key_of(np.array(scores)), "tag": np.uint8(tags), "cell": np.uint16(cells)}
    found, counts = sort_rows(given, counted=True), Counter()
    for at, weight in enumerate(found.get("weight", np.ones(len(scores)))):
        counts[score_of(found["key"])[at], found["tag"][at], found["cell"][at]] += weight
    assert counts == Counter(rows * copies)
    assert found["key"].tolist() == sorted(found["key"])


def test_a_units_bucket_depends_on_its_text_alone():
    def buckets(values):
        by_unit = Evaluation("", "", known_tasks()["binary"], "", (), unit="unit")
        return buckets_of(pl.DataFrame({"unit": values}), by_unit).tolist()

    assert buckets([7, 12]) == buckets(["7", "12", "a far longer name than the others"])[:2]
    sizes = np.bincount(buckets([f"customer-{n:012}" for n in range(64_000)]), minlength=BUCKETS)
    assert abs(sizes - 1000).max() < 4.5 * 1000**0.5
