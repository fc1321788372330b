"""The contenders on a run and its judgments."""

import json
import subprocess
from dataclasses import dataclass, field
from shutil import rmtree

from contenders import HERE, WORK, Ours, fingerprint, python

EVALUATION = {
    **{"task": "ranking", "dataset": "run", "judgments": "judgments", "truth": "grade"},
    **{"query": "query", "item": "item", "score": "score"},
    "metrics": ["ndcg(k=10)", "map", "mrr", "recall(k=10)"],
}


@dataclass(frozen=True)
class Rankings:
    queries: int
    order: str = "grouped"

    def path(self):
        path = WORK / f"rankings-{fingerprint(self)}"
        if not path.exists():
            script = [python("metricgate"), HERE / "ranking_data.py"]
            subprocess.run([*script, path, str(self.queries), self.order], check=True)
        return path


@dataclass(frozen=True)
class OursOnRankings(Ours):
    evaluation: dict = field(default_factory=EVALUATION.copy)

    def prepare(self):
        folder = self.data.path()
        datasets = {"run": str(folder / "run"), "judgments": str(folder / "judgments.parquet")}
        job = {"datasets": datasets, "evaluations": {"job": self.evaluation}}
        self.config.write_text(json.dumps(job | {"store": str(self.store)}))
        rmtree(self.store, ignore_errors=True)


@dataclass(frozen=True)
class PytrecEval:
    data: Rankings

    def command(self):
        script = HERE / "peers" / "with_pytrec_eval.py"
        return [python("pytrec_eval"), script, "ranking", self.data.path(), "[[]]"]

    def values(self, printed):
        return json.loads(printed)
