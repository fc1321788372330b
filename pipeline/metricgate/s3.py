"""What inputs and the store both need to reach S3. obstore is imported on first use."""

import os
from functools import cache
from typing import Any

from metricgate.errors import MetricgateError


def is_remote(path: str) -> bool:
    return path.startswith("s3://")


def storage_options(path: str) -> dict[str, str]:
    """The usual AWS_* variables, as Polars and deltalake take them."""
    variables = os.environ.items() if is_remote(path) else ()
    return {name.lower(): value for name, value in variables if name.startswith("AWS_")}


def client(url: str, error: type[MetricgateError]) -> Any:
    """For a bucket, or a prefix in it. `error` is raised if the extra is not installed."""
    try:
        return _client(url, tuple(storage_options(url).items()))
    except ImportError:
        raise error(f"{url}: S3 needs an extra: pip install 'metricgate[s3]'.") from None


@cache
def _client(url: str, options: tuple[tuple[str, str], ...]) -> Any:
    """One for each setting of the environment, which it reads by itself."""
    from obstore.store import S3Store

    return S3Store.from_url(url)
