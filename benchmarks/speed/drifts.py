"""The processes of the drift case."""

import json
from dataclasses import dataclass

from contenders import HERE, Data, Ours, python

COLUMNS = [f"x{at}" for at in range(20)]
DRIFT = {"task": "drift", "dataset": "now", "reference": "then", "columns": COLUMNS}
DRIFT |= {"rules": [{"expect": "psi <= 0.25", "per_column": True}]}


@dataclass(frozen=True)
class Features:
    rows: int

    def paths(self):
        shifts = {"now": 0.01, "then": 0}
        return {n: str(Data("features", self.rows, {"shift": s}).path()) for n, s in shifts.items()}


@dataclass(frozen=True)
class OursOnFeatures(Ours):
    def prepare(self):
        job = {"store": str(self.store), "datasets": self.data.paths()}
        self.config.write_text(json.dumps(job | {"evaluations": {"job": self.evaluation}}))


@dataclass(frozen=True)
class PeerOnFeatures:
    library: str
    data: Features

    def command(self):
        environment = "evidently" if self.library == "evidently" else "peers"
        script = HERE / "peers" / f"drift_with_{self.library}.py"
        return [python(environment), script, *self.data.paths().values()]

    def values(self, printed):
        return json.loads(printed)
