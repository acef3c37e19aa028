"""The fixture of tests that need somewhere to keep objects."""

import pytest

from support.s3 import Minio


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    """Without TLS. A module's tests share it, so each should take a bucket() of its own."""
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server
