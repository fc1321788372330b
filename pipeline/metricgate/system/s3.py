"""How inputs and the store reach S3. Its libraries are imported on first use.

obstore, Polars and deltalake each have their own search for credentials, and can end up as three
different users. So the search is made here, and all three are handed its result.
"""

import os
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from metricgate.core.errors import MetricgateError

Settings = Mapping[str, str]

SILENCE_SECONDS = 30  # a request fails when nothing arrives for so long, and is then tried again
RETRY_SECONDS = 60
_EXTRA = "S3 needs an extra: pip install 'metricgate[s3]'"
_ROLES_OF_DELTALAKE = ("aws_iam_role_arn", "aws_s3_assume_role_arn")
# obstore refuses a setting that it does not know. It reads the rarer ones from the environment.
_OF_OBSTORE = (
    *("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "aws_skip_signature"),
    *("aws_region", "aws_endpoint_url", "aws_endpoint_url_s3", "aws_conditional_put"),
)


def is_remote(path: str) -> bool:
    return path.startswith("s3://")


def environment() -> Settings:
    """The AWS_* variables. They go with a task to a cluster's workers."""
    found = os.environ.items()
    return {name.lower(): value for name, value in found if name.startswith("AWS_") and value}


def locate(url: str, settings: Settings | None = None) -> tuple[Any, str]:
    """The client of a bucket, and a key in it. No character of a key is an escape."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return _client(bucket, "", tuple(_options(settings or environment()).items())), key


def client(url: str, error: type[MetricgateError]) -> Any:
    """For the keys under a prefix. `error` is raised if the extra or the credentials are absent."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    try:
        return _client(bucket, prefix, tuple(_options(environment()).items()))
    except (ImportError, PermissionError) as lack:
        raise error(f"{url}: {lack}.") from None


def download(url: str, settings: Settings | None = None) -> Iterator[memoryview]:
    """An object's bytes. A broken download is taken up again, as long as it gets further."""
    from obstore.exceptions import GenericError

    done, rest = 0, None
    while True:
        start = done
        bucket, key = locate(url, settings)
        answer = bucket.get(key, options=rest)
        etag = answer.meta["e_tag"]
        try:
            for chunk in answer.stream(min_chunk_size=1 << 20):
                done += len(chunk)
                yield memoryview(chunk)
            return
        except GenericError as error:
            if done == start or not etag:
                raise ConnectionError(
                    "the server fell silent, or broke the download off"
                ) from error
        rest = {"range": {"offset": done}, "if_match": etag}


def is_denial(error: Exception) -> bool:
    """obstore has a class for a denied object, but for a denied listing only these words."""
    return "403 Forbidden" in str(error)


def for_polars(path: str) -> dict[str, Any]:
    """The keywords that scan this very file. A scan may outlive a role's keys, and renews them."""
    as_named = {"glob": False, "hive_partitioning": False}
    if not is_remote(path):
        return as_named
    settings = environment()
    provider = None if _is_settled(settings) else partial(_keys_for_a_minute, settings)
    options = {**settings, "aws_region": _region(settings), **_patience()}
    return {**as_named, "storage_options": options, "credential_provider": provider}


def for_deltalake(path: str) -> dict[str, Any]:
    """The keywords that open or create a table. deltalake takes an S3 path for an escaped URL."""
    if not is_remote(path):
        return {"table_uri": path}
    options = {**_options(environment()), **_patience()}
    return {"table_uri": quote(path, safe=":/"), "storage_options": options}


def _patience() -> dict[str, str]:
    """`timeout` covers a whole download, however well it goes, so it is put out of reach."""
    return {"timeout": "30d", "read_timeout": f"{round(1000 * SILENCE_SECONDS)}ms"}


def _options(settings: Settings) -> dict[str, str]:
    if roles := [name.upper() for name in _ROLES_OF_DELTALAKE if name in settings]:
        raise PermissionError(
            f"{roles[0]} would apply to Delta logs alone. Unset it, and name a profile that has"
            " this role_arn in AWS_PROFILE"
        )
    keys = {} if _is_settled(settings) else _keys(settings)
    return {**settings, **keys, "aws_region": _region(settings), "aws_conditional_put": "etag"}


def _is_settled(settings: Settings) -> bool:
    """Whether the variables themselves say who asks: by keys, or as nobody."""
    is_unsigned = settings.get("aws_skip_signature", "").lower() in ("true", "1", "yes", "on")
    return is_unsigned or {"aws_access_key_id", "aws_secret_access_key"} <= settings.keys()


def _region(settings: Settings) -> str:
    region = settings.get("aws_region") or settings.get("aws_default_region")
    if not region and not _is_settled(settings):
        region = _session(tuple(settings.items())).get_config_variable("region")
    return region or "us-east-1"


def _keys(settings: Settings) -> dict[str, str]:
    """Of a profile or a role, as the AWS command line finds them, and renewed before they end."""
    found = _session(tuple(settings.items())).get_credentials()
    if found is None:
        raise PermissionError(
            "there are no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or"
            " AWS_PROFILE, or AWS_SKIP_SIGNATURE=true for a public bucket"
        )
    keys = found.get_frozen_credentials()
    token = {"aws_session_token": keys.token} if keys.token else {}
    return {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key, **token}


def _keys_for_a_minute(settings: Settings) -> tuple[dict[str, str], int]:
    return _keys(settings), int(time.time()) + 60


@cache
def _session(settings: tuple[tuple[str, str], ...]) -> Any:
    """One for each state of the environment, which it reads by itself."""
    try:
        from botocore.session import Session  # type: ignore[import-untyped]
    except ImportError:
        raise ImportError(_EXTRA) from None
    return Session()


@cache
def _client(bucket: str, prefix: str, options: tuple[tuple[str, str], ...]) -> Any:
    try:
        from obstore.store import S3Store
    except ImportError:
        raise ImportError(_EXTRA) from None
    config: Any = {name: value for name, value in options if name in _OF_OBSTORE}
    http: Any = {**_patience(), "allow_http": dict(options).get("aws_allow_http", "false")}
    return S3Store(
        bucket,
        prefix=prefix or None,
        config=config,
        client_options=http,
        retry_config={"retry_timeout": timedelta(seconds=RETRY_SECONDS)},
    )
