from pathlib import Path
from textwrap import dedent

import pytest

from metricgate.config import load_job
from metricgate.core.errors import ConfigError


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def load():
    def load(text, **options):
        content = dedent(text).lstrip("\n").encode() if isinstance(text, str) else text
        Path("job.yaml").write_bytes(content)
        return load_job("job.yaml", **options)

    return load


@pytest.fixture
def problems(load):
    def problems(text, **options):
        with pytest.raises(ConfigError) as refusal:
            load(text, **options)
        return list(refusal.value.problems)

    return problems


@pytest.fixture
def evaluation():
    """The evaluation of a binary config with these keys. None takes a key away."""

    def evaluation(**keys):
        given = {"task": "binary", "truth": "y", "score": "p", **keys}
        return load_job({"datasets": {"d": "d.csv"}, "evaluations": {"e": given}}).evaluations[0]

    return evaluation


@pytest.fixture
def refusal(evaluation):
    """The one problem of such a config."""

    def refusal(**keys):
        with pytest.raises(ConfigError) as refused:
            evaluation(**keys)
        [problem] = refused.value.problems
        return problem

    return refusal


@pytest.fixture
def dataset():
    def dataset(keys, as_of=None, **params):
        evaluation = {"task": "binary", "truth": "y", "score": "p", "dataset": "d"}
        config = {"datasets": {"d": keys, "other": "o.csv"}, "evaluations": {"e": evaluation}}
        return load_job(config, params=params, as_of=as_of).datasets["d"]

    return dataset
