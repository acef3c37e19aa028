import os

import pytest

from support import stores
from support.s3 import Minio


@pytest.fixture(scope="session")
def postgres_store(stage):
    """All tests share it, so each should take a database() of its own, and leave it running."""
    server = stores.Postgres(stage.folder / "store")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def s3_store(tmp_path_factory):
    """Likewise, with a bucket()."""
    with Minio(tmp_path_factory.mktemp("blobs")) as server:
        yield server


@pytest.fixture
def shared(airlock, postgres_store, s3_store):
    """Puts `airlock` on PostgreSQL and S3, and is the variables that do so."""
    variables = stores.environment(airlock, postgres_store, s3_store, postgres_store.emptied())
    airlock.env |= variables
    return variables


@pytest.fixture(autouse=True)
def _stores_of_the_run(request):
    """With AIRLOCK_TEST_STORES=shared, any test runs there."""
    if os.environ.get("AIRLOCK_TEST_STORES") == "shared" and "airlock" in request.fixturenames:
        request.getfixturevalue("shared")
        del request.getfixturevalue("airlock").env["AIRLOCK_MASTER_KEY_FILE"]
