"""The contract tests that meson runs on SQLite and on a folder, here on PostgreSQL and S3."""

import subprocess

import pytest

from support import PATIENCE, stores


def passes(build, name, *urls):
    argv = [build / f"tests/contract/contract_{name}", *urls]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[  PASSED  ]" in done.stderr


@pytest.mark.parametrize("name", ["store", "db"])
def test_on_postgresql(build, postgres_store, name):
    url = postgres_store.emptied()
    passes(build, name, url)
    assert postgres_store.sql("SELECT count(*) FROM airlock_formats", url) == "1"


@pytest.mark.parametrize("holds", ["folder", "postgresql"])
def test_blobs_on_s3(build, postgres_store, s3_store, holds):
    bucket = s3_store.bucket()
    database = [postgres_store.emptied()] if holds == "postgresql" else []
    passes(build, "blobs", stores.bucket_url(s3_store, bucket), *database)
    assert "kept/snapshots/t0/chunks/a" in s3_store.keys(bucket)


@pytest.mark.soak
def test_a_list_of_several_pages(build, postgres_store, s3_store):
    passes(build, "blobs", stores.bucket_url(s3_store), postgres_store.emptied(), "many")
