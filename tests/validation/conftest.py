import pickle
from dataclasses import dataclass
from itertools import count

import polars as pl
import pytest

from metricgate.config import load_job
from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.sources import open_dataset
from metricgate.tasks.shared.labels import label_column
from metricgate.validation import Accepted, conclude, merge_findings, prepare


@dataclass
class Validated:
    evaluation: Evaluation
    good: pl.DataFrame
    accepted: Accepted

    def labels(self, column):
        return self.good[label_column("e", column)].to_list()


@pytest.fixture
def opened(tmp_path):
    """A checker and its source. The data is CSV text, a list of such texts, or typed columns."""
    numbers = count()

    def opened(
        data,
        *,
        schema=None,
        max_invalid=0,
        types=None,
        memory=None,
        task="binary",
        truth="y",
        **evaluation,
    ):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        if isinstance(data, str):
            (path := folder / "d.csv").write_text(data, encoding="utf-8")
        elif isinstance(data, list):
            path = folder / "*.csv"
            for number, text in enumerate(data):
                (folder / f"{number}.csv").write_text(text, encoding="utf-8")
        else:
            pl.DataFrame(data).write_parquet(path := folder / "d.parquet")
        dataset = {"path": str(path), "max_invalid": max_invalid, "types": types or {}}
        job = load_job(
            {
                "name": "test",
                "datasets": {"d": dataset | ({"schema": schema} if schema else {})},
                "evaluations": {"e": {"dataset": "d", "task": task, "truth": truth, **evaluation}},
            }
        )
        source = open_dataset(job, "d")
        return prepare(job, source, memory), source

    return opened


@pytest.fixture
def validate(opened):
    """Validates as a cluster would: checker and findings are pickled, and merged out of order."""

    def validate(data, *, batch_rows=1000, **keys):
        checker, source = opened(data, **keys)
        remote = pickle.loads(pickle.dumps(checker))
        batches = [batch for part in source.parts(3) for batch in part.batches(batch_rows)]
        checked = [remote.check(batch) for batch in batches]
        findings = merge_findings([])
        for _, found in reversed(checked):
            findings = merge_findings([findings, pickle.loads(pickle.dumps(found))])
        accepted = conclude(checker, source, findings)
        assert not findings.refused
        return Validated(checker.evaluations[0], pl.concat(good for good, _ in checked), accepted)

    return validate


@pytest.fixture
def refusal(validate):
    """The problems with data that must be refused, without the file name that opens each."""

    def refusal(data, **keys):
        with pytest.raises(DataError) as caught:
            validate(data, **keys)
        return [problem.split(": ", 1)[1] for problem in caught.value.problems]

    return refusal
