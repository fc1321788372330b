"""Fixtures for servers on loopback. A test module imports the ones that it uses."""

import os
import uuid
from dataclasses import dataclass
from typing import Any

import pytest

DUMMY_KEY = "metricgate-test-key"
DUMMY_SECRET = "metricgate-test-secret"
REGION = "us-east-1"


@dataclass(frozen=True)
class Bucket:
    name: str
    client: Any

    @property
    def url(self):
        return f"s3://{self.name}"

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self.url}/{key}"


@pytest.fixture(scope="session")
def s3_endpoint():
    moto = pytest.importorskip("moto.server", reason="the S3 tests need moto[server]")
    server = moto.ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """A new, empty bucket, with the AWS_* variables set so that every client goes to it alone."""
    import boto3

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ACCESS_KEY_ID": DUMMY_KEY,
        "AWS_SECRET_ACCESS_KEY": DUMMY_SECRET,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    client = boto3.client(
        "s3",
        endpoint_url=s3_endpoint,
        aws_access_key_id=DUMMY_KEY,
        aws_secret_access_key=DUMMY_SECRET,
        region_name=REGION,
    )
    name = f"test-{uuid.uuid4().hex}"
    client.create_bucket(Bucket=name)
    return Bucket(name, client)


@pytest.fixture(scope="session")
def postgres():
    """The URL of a throwaway PostgreSQL database."""
    url = os.environ.get("METRICGATE_TEST_POSTGRES")
    if not url:
        pytest.skip("METRICGATE_TEST_POSTGRES is not set; `source .ci/postgres` starts a server")
    pytest.importorskip("adbc_driver_postgresql", reason="needs metricgate[postgres]")
    return url
