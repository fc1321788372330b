import polars as pl
import pytest

from metricgate.config import load_job
from metricgate.sources import open_dataset
from metricgate.system.space import Space


class Folder:
    """Writes files, and reads them as a job's dataset `data`."""

    def __init__(self, path):
        self.path = path

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | pl.DataFrame):
            frame = pl.DataFrame(content)
            writers = {".parquet": "parquet", ".csv": "csv", ".jsonl": "ndjson", ".arrow": "ipc"}
            getattr(frame, f"write_{writers[file.suffix]}")(file)
        else:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(file)

    def job(self, data, others=None, frames=(), params=None, **evaluation):
        keys = {"dataset": "data", "task": "binary", "truth": "y", "score": "p", **evaluation}
        config = {
            "name": "test",
            "store": str(self.path / "results"),
            "params": params or {},
            "datasets": {"data": data, **(others or {})},
            "evaluations": {"test": {key: keys[key] for key in keys if keys[key] is not None}},
        }
        return load_job(config, frames=frames)

    def open(self, data, others=None, frames=None, **evaluation):
        frames = frames or {}
        return open_dataset(self.job(data, others, frames, **evaluation), "data", frames)

    def scan(self, source, parts=1, batch_rows=1000):
        parts = source.parts(parts)
        batches = [batch for part in parts for batch in part.batches(batch_rows)]
        self.provenance = source.finish([part.tally for part in parts])
        rows = pl.concat(batches, how="diagonal") if batches else pl.DataFrame()
        return rows.cast({pl.Categorical: pl.String})

    def read(self, data, others=None, frames=None, **evaluation):
        """The columns as lists, with any unparsed text, and without ROW."""
        self.source = self.open(data, others, frames, **evaluation)
        self.rows = self.scan(self.source)
        return self.rows.drop("__row", strict=False).to_dict(as_series=False)

    def read_text(self, content, name="data.csv", read=None, **evaluation):
        return self.read({"path": self.write(name, content), "read": read or {}}, **evaluation)

    def places(self):
        return [self.source.locate(row) for row in self.rows["__row"]]


@pytest.fixture(params=["held", "partitioned"])
def either_way(request, monkeypatch):
    """As if no joined side fitted in memory, too."""
    if request.param == "partitioned":
        monkeypatch.setattr(Space, "room_for_joins", lambda _: -1)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
