import pytest

from metricgate.starter import saving


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(saving, "json_schema", dict)  # it is slow to make, and one test reads it
