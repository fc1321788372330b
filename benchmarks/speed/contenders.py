"""The processes that are timed, each with an environment that holds only what it needs."""

import json
import subprocess
import venv
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path
from shutil import rmtree

HERE = Path(__file__).resolve().parent
WORK, CHECKOUT = HERE.parent / "work", HERE.parents[1]

ENVIRONMENTS = {
    "metricgate": ["--editable", f"{CHECKOUT}[cluster]"],
    "metricgate-with-pandas": ["--editable", str(CHECKOUT), "pandas", "pyarrow", "hypothesis"],
    "peers": ["pandas", "pyarrow", "scikit-learn", "polars-ds", "rapidstats", "duckdb"],
    "pytrec_eval": ["polars", "pytrec-eval-terrier"],
    "utilsforecast": ["polars", "utilsforecast"],
    "evidently": ["evidently", "pandas<3", "pyarrow"],
}


@cache
def python(environment):
    folder = WORK / f"{environment}-environment"
    ready = folder / fingerprint(ENVIRONMENTS, (CHECKOUT / "pyproject.toml").read_text())
    if not ready.exists():
        venv.create(folder, with_pip=True, symlinks=True)
        pip = [folder / "bin/pip", "--quiet", "--disable-pip-version-check", "install"]
        subprocess.run([*pip, *ENVIRONMENTS[environment]], check=True)
        ready.touch()
    if environment == "metricgate":  # as pip does when it installs a wheel
        subprocess.run([folder / "bin/python", "-m", "compileall", "-q", CHECKOUT / "pipeline"])
    return folder / "bin/python"


def fingerprint(*parts):
    return sha256(repr(parts).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Data:
    kind: str
    rows: int
    options: dict = field(default_factory=dict)
    suffix: str = "parquet"

    def path(self):
        path = WORK / f"{self.kind}-{fingerprint(self)}.{self.suffix}"
        if not path.exists():
            recipe = json.dumps({"kind": self.kind, "rows": self.rows, **self.options})
            subprocess.run([python("metricgate"), HERE / "data.py", path, recipe], check=True)
        return path


@dataclass(frozen=True)
class Ours:
    """A metricgate command, with validation, hashing and storage."""

    data: Data
    evaluation: dict
    arguments: tuple = ("run",)
    joined: Data | None = None
    earlier_runs: int = 0
    others: dict = field(default_factory=dict)  # further datasets, by name

    @property
    def config(self):
        parts = self.data, self.evaluation, self.earlier_runs, *self.others.values()
        return WORK / f"job-{fingerprint(*parts)}.yaml"

    @property
    def store(self):
        return self.config.with_suffix(".store")

    def prepare(self):
        datasets = {"scored": {"path": str(self.data.path())}}
        datasets |= {name: str(data.path()) for name, data in self.others.items()}
        if self.joined:
            datasets["outcomes"] = str(self.joined.path())
            datasets["scored"]["join"] = [{"dataset": "outcomes", "key": "id"}]
        evaluations = {"job": {"dataset": "scored", "truth": "y", **self.evaluation}}
        job = {"store": str(self.store), "datasets": datasets, "evaluations": evaluations}
        self.config.write_text(json.dumps(job))
        if self.earlier_runs and not self.store.exists():
            script = [python("metricgate"), HERE / "api.py", "fill", self.config]
            subprocess.run([*script, self.data.path(), str(self.earlier_runs)], check=True)
        elif not self.earlier_runs:
            rmtree(self.store, ignore_errors=True)

    def command(self):
        self.prepare()
        command, *options = self.arguments
        return [python("metricgate").with_name("metricgate"), command, self.config, *options]

    def stored_rows(self):
        show = [python("metricgate"), "-m", "metricgate", "show", self.config, "--json"]
        return json.loads(subprocess.run(show, capture_output=True, check=True).stdout)["metrics"]

    def values(self, printed):
        return {f"{row['slice']}: {row['metric']}": row["value"] for row in self.stored_rows()}


@dataclass(frozen=True)
class OursFromPython(Ours):
    """`metricgate.run` on a frame that the process first reads into memory."""

    def command(self):
        self.prepare()
        return [python("metricgate"), HERE / "api.py", "run", self.config, self.data.path()]


@dataclass(frozen=True)
class OursOnACluster(Ours):
    workers: int | None = None  # else one for each core

    def command(self):
        self.prepare()
        workers = [str(self.workers)] if self.workers else []
        return [python("metricgate"), HERE / "cluster_cost.py", self.config, *workers]


@dataclass(frozen=True)
class Peer:
    """A script in peers/. It validates and stores nothing."""

    script: str
    task: str
    data: Data
    slices: list

    def command(self):
        environment = "evidently" if self.script == "with_evidently" else "peers"
        slicings = [[], *([each] if isinstance(each, str) else each for each in self.slices)]
        script = HERE / "peers" / f"{self.script}.py"
        return [python(environment), script, self.task, self.data.path(), json.dumps(slicings)]

    def values(self, printed):
        return json.loads(printed)
