import pytest

from metricgate.store import open_store


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "results")
