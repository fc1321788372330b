"""Fixtures for servers on loopback. A test module imports the ones that it uses."""

import logging
import os
import re
import threading
import uuid
from dataclasses import dataclass, field
from typing import Any

import pytest

DUMMY_KEY = "metricgate-test-key"
DUMMY_SECRET = "metricgate-test-secret"
REGION = "us-east-1"


@dataclass
class Server:
    """moto, behind a door at which a test may watch requests and answer them otherwise."""

    app: Any
    url: str = ""
    meddle: Any = None  # given the request and a function that gets moto's response
    keys: set = field(default_factory=set)  # the access keys that have signed requests

    def __call__(self, environ, start_response):
        from werkzeug import Request, Response

        request = Request(environ)
        self.keys.update(re.findall(r"Credential=([^/]+)", environ.get("HTTP_AUTHORIZATION", "")))

        def ask_moto():
            return Response.from_app(self.app, environ, buffered=True)

        response = self.meddle(request, ask_moto) if self.meddle else ask_moto()
        return response(environ, start_response)


@dataclass(frozen=True)
class Bucket:
    name: str
    client: Any
    server: Server

    @property
    def url(self):
        return f"s3://{self.name}"

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self.url}/{key}"


@pytest.fixture(scope="session")
def s3_endpoint():
    moto = pytest.importorskip("moto.server", reason="the S3 tests need moto[server]")
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server(moto.DomainDispatcherApplication(moto.create_backend_app))
    listener = make_server("127.0.0.1", 0, server, threaded=True)
    server.url = f"http://127.0.0.1:{listener.port}"
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    yield server
    listener.shutdown()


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
        "AWS_ENDPOINT_URL": s3_endpoint.url,
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": s3_endpoint.url,  # obstore and Polars have no switch for it
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": s3_endpoint.url,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    client = boto3.client(
        "s3",
        endpoint_url=s3_endpoint.url,
        aws_access_key_id=DUMMY_KEY,
        aws_secret_access_key=DUMMY_SECRET,
        region_name=REGION,
    )
    s3_endpoint.meddle = None
    name = f"test-{uuid.uuid4().hex}"
    client.create_bucket(Bucket=name)
    return Bucket(name, client, s3_endpoint)


@pytest.fixture(scope="session")
def postgres():
    """The URL of a throwaway PostgreSQL database."""
    url = os.environ.get("METRICGATE_TEST_POSTGRES")
    if not url:
        pytest.skip("METRICGATE_TEST_POSTGRES is not set; `source .ci/postgres` starts a server")
    pytest.importorskip("adbc_driver_postgresql", reason="needs metricgate[postgres]")
    return url
