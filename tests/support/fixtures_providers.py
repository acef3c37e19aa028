"""What the tests of providers share, because it is slow to make."""

import pytest

from support import providers


@pytest.fixture(scope="session")
def app_key():
    return providers.rsa_key()


@pytest.fixture(scope="module")
def hashicorp_server(tmp_path_factory):
    with providers.HashiCorp(tmp_path_factory.mktemp("hashicorp")) as server:
        yield server


@pytest.fixture
def hashicorp(hashicorp_server, airlock):
    """The operator trusts its certificate, and has lifted the guardrails for it."""
    roots = airlock.write("vault-ca.pem", hashicorp_server.ca.read_bytes())
    airlock.options += ["--upstream-ca", roots, "--allow-private", hashicorp_server.address]
    return hashicorp_server
