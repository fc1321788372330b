import glob
import json
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from metricgate.config import load_job, locate_store, restore_job
from metricgate.core.errors import ConfigError
from metricgate.language import references

EVALUATIONS = "evaluations: {e: {task: binary, truth: y, score: p}}\n"
seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
awkward = st.text("a'\"\\-/*;$`{}\n %é", max_size=8)


@pytest.mark.parametrize(
    ("placeholder", "expected"),
    [
        ("${as_of}", "2024-03-31"),
        ("${as_of-30d}", "2024-03-01"),
        ("${as_of + 1w}", "2024-04-07"),
        ("${as_of-1mo}", "2024-02-29"),
        ("${as_of-1y:%Y/%m}", "2023/03"),
        ("${as_of-7h:%Y%m%dT%H}", "20240330T23"),
        ("$${as_of}", "${as_of}"),
    ],
)
def test_as_of(dataset, placeholder, expected):
    path = dataset(f"s3://b/{placeholder}/x", as_of="2024-03-31T08:00+02:00").path
    assert path == f"s3://b/{expected}/x"


def test_as_of_is_the_start_unless_given(load):
    job = load("datasets: {d: d.csv}\n" + EVALUATIONS)
    assert (job.as_of, job.as_of_given) == (job.started_at, False)
    job = load_job("job.yaml", as_of="2025-03-01")
    assert (job.as_of, job.as_of_given) == (datetime(2025, 3, 1, tzinfo=UTC), True)
    with pytest.raises(ConfigError, match="such as 2025-03-01"):
        load_job("job.yaml", as_of="01/03/2025")


@seeded
@given(awkward)
def test_any_value_stays_text_in_sql(dataset, value):
    sql = """ -- it's a comment with ${x}\n /* " */ "it's" || '''${x}' """
    assert (
        pl.select(**{"it's": pl.lit("")})
        .select(pl.sql_expr(dataset({"path": "d.csv", "where": sql}, x=value).where))
        .item()
        == f"'{value}"
    )
    query = "select '${x}' as \"c${x}\" -- ${x}"
    rows = sqlite3.connect(":memory:").execute(
        dataset({"query": query, "connection": "sqlite:///d.db"}, x=value).query
    )
    assert (rows.fetchall(), rows.description[0][0]) == ([(value,)], f"c{value}")


@seeded
@given(awkward)
def test_any_value_stays_text_in_a_rule(value):
    keys = {"task": "binary", "truth": "y", "score": "p", "rules": "slice(g='${x}').f1 > 0"}
    job = load_job({"evaluations": {"e": keys}}, params={"x": value}, frames=["d"])
    [reference] = references(job.evaluations[0].rules[0].expect)
    assert reference.scopes[0].arguments == (("g", value),)


def test_a_negative_number_starts_no_comment(dataset):
    where = dataset({"path": "d.csv", "where": "1-${x}"}, x="-2").where
    assert pl.select(pl.sql_expr(where)).item() == 3


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("a = ${x}", "must be a number"),
        ("a = 'b' or a = ${x}", "must be a number"),
        ("a = E'${x}'", "cannot be kept as text"),
        ("a = $$ ' $$ || ${x}", "cannot be kept as text"),
        ("/* /* */ ' */ a = ${x}", "cannot be kept as text"),
        ("[it's] = ${x}", "cannot be kept as text"),
        ("a = '${x}' or ${x", "is not closed"),
        ("a = '${xx}${x}'", 'unknown parameter "xx". Did you mean "x"?'),
        ("a = '${as_of-1m}${x}'", "the units are"),
        ("a = '${as_of-9999y}${x}'", "outside the calendar"),
    ],
)
def test_sql_that_cannot_take_text(dataset, sql, said):
    with pytest.raises(ConfigError) as refusal:
        dataset({"path": "d.csv", "where": sql}, x="1 or true")
    [problem] = refusal.value.problems
    assert said in problem


def test_a_value_is_no_wildcard_in_a_path(dataset, monkeypatch):
    Path("in [brackets]").mkdir()
    monkeypatch.chdir("in [brackets]")
    for name in ("a.csv", "[a].csv"):
        Path(name).touch()
    for value, expected in [("*", []), ("[a]", ["[a].csv"]), ("a", ["a.csv"])]:
        found = glob.glob(dataset("${x}.csv", x=value).path)  # noqa: PTH207
        assert [Path(path).name for path in found] == expected
    assert dataset("${x}", x="/data/*.csv").path == "/data/*.csv"


def test_params_fill_any_key_and_are_overridden(load, problems):
    text = """
        name: churn-${country}
        params: {country: DE, cut: 0.3, day: }
        datasets: {d: "${day}.csv"}
        evaluations:
          e: {task: binary, truth: y, score: p, threshold: "${cut}", rules: "f1 > ${cut}"}
    """
    job = load(text, params={"country": "FR", "day": 7})
    assert (job.name, job.params) == ("churn-FR", {"country": "FR", "cut": "0.3", "day": "7"})
    [evaluation] = job.evaluations
    assert (evaluation.models[0].threshold, evaluation.rules[0].name) == (0.3, "f1 > 0.3")
    assert problems(text, params={"contry": "FR"}) == [
        'job.yaml: was given the unknown parameter "contry". Did you mean "country"?',
        'job.yaml:3: the parameter "day" has no value. Give --param day=VALUE.',
    ]
    assert "must be a number" in problems(text, params={"day": 7, "cut": "0 or 1 > 0"})[-1]


def database(connection):
    return f"datasets:\n  d:\n    query: select 1\n    connection: {connection}\n{EVALUATIONS}"


def test_a_secret_is_read_again_and_never_kept(load, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter/2@")
    job = load(database("postgresql://me:${env.PASSWORD}@localhost/db"))
    assert job.datasets["d"].connection == "postgresql://me:hunter%2F2%40@localhost/db"
    assert job.secrets.in_foreign("hunter/2@ hunter%2F2%40") == "${env.PASSWORD} ${env.PASSWORD}"
    assert "hunter" not in job.record + repr(job)
    monkeypatch.setenv("PASSWORD", "new")
    assert restore_job(job.record).datasets["d"].connection == "postgresql://me:new@localhost/db"
    monkeypatch.delenv("PASSWORD")
    assert restore_job(job.record, inputs_kept=True).evaluations == job.evaluations
    assert not load_job("job.yaml", frames=["d"]).secrets
    with pytest.raises(ConfigError, match="yaml:4: the environment variable PASSWORD is not"):
        load_job("job.yaml")


@pytest.mark.parametrize(
    "connection",
    [
        "postgresql://me:hunter2@localhost/db",
        "postgresql://me@corp:hunter2@localhost:5432/db?application_name=a@b",
        "postgresql://localhost/db?password=hunter2&user=me",
    ],
)
def test_a_typed_password_stays_off_the_record(load, problems, connection):
    job = load(database(connection))
    assert (job.datasets["d"].connection, job.secrets.in_foreign("hunter2")) == (connection, "***")
    assert "hunter2" not in job.record
    for slip in (f"[{connection}", f"{connection}: x", f"[{connection}]"):
        assert "hunter2" not in str(problems(database(slip)))


def test_a_secret_cannot_go_where_it_would_be_stored(problems, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    for key in ("name: ${env.TOKEN}", "params: {t: '${env.TOKEN}'}"):
        [problem] = problems(f"{key}\ndatasets: {{d: d.csv}}\n{EVALUATIONS}")
        assert "hunter2" not in problem
    [problem] = problems(database("postgresql://me:${p}@localhost/db"), params={"p": "hunter2"})
    assert "take a password from ${env.NAME}" in problem
    [problem] = problems(database("${url}"), params={"url": "postgresql://me:hunter2@localhost"})
    assert "take a password from ${env.NAME}" in problem


def test_the_store_is_found_without_secrets_or_valid_rules():
    text = "params: {c: DE}\nstore: out/${c}\n" + database("${env.UNSET}")
    Path("job.yaml").write_text(text.replace("score: p", "rules: [recal >]"))
    assert locate_store("job.yaml", params={"c": "FR"})[:3] == (
        "job",
        str(Path("out/FR").resolve()),
        {"c": "FR"},
    )


def test_the_record_rebuilds_the_job_without_its_files(load):
    Path("contract.yaml").write_text("columns: {p: {checks: {less_than: 1}}}")
    Path("limits.csv").write_text("region,limit\nEU,0.5\n")
    job = load(
        """
        datasets: {d: {path: "${as_of}/${c}.csv", schema: contract.yaml}}
        evaluations:
          e:
            task: binary
            truth: y
            score: p
            rules: [{expect: f1 > limit, for_each: region, limits: limits.csv}]
        """,
        params={"c": "FR"},
        as_of="2025-03-01",
    )
    for file in Path().iterdir():
        file.unlink()
    again = restore_job(job.record)
    assert {**vars(again), "started_at": None} == {**vars(job), "started_at": None}
    assert restore_job(job.record, Path("/moved")).datasets["d"].path == "/moved/2025-03-01/FR.csv"
    for damaged in ("", "[]", json.dumps({"config": {}})):
        with pytest.raises(ConfigError, match="damaged"):
            restore_job(damaged)
