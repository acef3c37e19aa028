"""Which address of a public host is dialled."""

import pytest

from support.elsewhere import PUBLIC_V4, PUBLIC_V6, Elsewhere
from support.scene import API, URL

UNROUTED_V6 = "2001:db8:1::9"


@pytest.fixture
def elsewhere(origins):
    with Elsewhere() as network:
        yield network


@pytest.fixture
def dialled(airlock, resolver):
    def fetch(*answers):
        resolver.names[API] = answers
        assert airlock.sh(f"curl -sS {URL}", "--allow", API).stdout == "ok"
        (record,) = airlock.audit(kind="dial")
        return record["address"]

    return fetch


def test_an_ipv6_host_serves_a_sandbox_that_has_only_ipv4(elsewhere, ca, dialled):
    elsewhere.https(ca.server_context(API), "::")
    assert dialled(PUBLIC_V6) == PUBLIC_V6


def test_ipv4_is_used_when_ipv6_is_silent_or_has_no_route(elsewhere, ca, dialled):
    elsewhere.https(ca.server_context(API), "0.0.0.0")
    elsewhere.silence(PUBLIC_V6, 443)
    assert dialled(PUBLIC_V6, PUBLIC_V4) == PUBLIC_V4
    assert dialled(*[UNROUTED_V6] * 20, PUBLIC_V4) == PUBLIC_V4


def test_the_lack_of_ipv6_is_not_blamed_for_a_closed_port(elsewhere, airlock, resolver):
    resolver.names[API] = [UNROUTED_V6, UNROUTED_V6, PUBLIC_V4]
    result = airlock.sh(f"curl -s {URL}", "--allow", API)
    assert f"connect to {PUBLIC_V4} port 443: Connection refused" in result.stderr
