"""
An allowed name gets no connection to an address that the operator has not granted. Every address
here leads to the test's own listener. tests/unit/net/guard.c has the ranges.
"""

from types import SimpleNamespace

import pytest

from support import clients
from support.clients import refusal
from support.elsewhere import PUBLIC_V4, PUBLIC_V6, Elsewhere
from support.policies import policy
from support.scene import API

PRIVATE, MAPPED, OWN = "10.77.0.9", "::ffff:a4d:9", "203.0.113.7"
ROUTED = [
    PRIVATE,
    "100.64.77.9",
    "169.254.77.9",
    "172.31.77.9",
    "192.168.77.9",
    "fd77::9",
    "64:ff9b::a4d:9",  # PRIVATE, by NAT64
    "2002:a4d:9::1",  # and by 6to4
]
FORBIDDEN = [*ROUTED, OWN, "127.0.0.1", "0.0.0.0", "::1", "::", MAPPED]


@pytest.fixture
def net(origins, ca, resolver):
    with Elsewhere() as elsewhere:
        elsewhere.route(*ROUTED)
        elsewhere.assign(OWN)
        tls = ca.server_context("*.example.com")
        servers = [elsewhere.https(tls, address) for address in ("0.0.0.0", "::")]

        def get(sandbox, *answers):
            """From a new name that has these addresses."""
            name = f"host{len(resolver.names)}.example.com"
            resolver.names[name] = answers
            return clients.connect(sandbox, name).get()

        yield SimpleNamespace(get=get, reached=lambda: sum(len(s.connections) for s in servers))


@pytest.mark.each_user
def test_no_notation_gets_a_connection_until_it_is_granted(airlock, net):
    guarded = airlock.start("--allow", "*.example.com")
    for address in FORBIDDEN:
        assert "--allow-private" in refusal(net.get(guarded, address))["remedy"], address
    guarded.stop()
    assert net.reached() == 0
    assert len(airlock.audit(kind="dial", verdict="deny", rule="guardrail")) == len(FORBIDDEN)

    granted = airlock.start("--allow", "*.example.com", "--allow-private", "*.example.com")
    for address in FORBIDDEN:
        assert net.get(granted, address).body == b"ok", address


def test_one_forbidden_answer_among_public_ones_is_enough(airlock, net):
    sandbox = airlock.start("--allow", "*.example.com")
    for answers in [
        (PUBLIC_V4, PRIVATE),
        (PRIVATE, PUBLIC_V4),
        (PUBLIC_V6, PRIVATE),
        (PUBLIC_V4, "fd77::9"),
        (*[PUBLIC_V4] * 20, "::1"),
    ]:
        refusal(net.get(sandbox, *answers))
    refusal(net.get(sandbox, *[PUBLIC_V4] * 128, PRIVATE), 502)  # too many to check
    assert net.reached() == 0
    assert net.get(sandbox, PUBLIC_V4, PUBLIC_V6).body == b"ok"


def test_a_name_that_turns_private_gets_no_second_connection(airlock, net, resolver):
    sandbox = airlock.start(policy=policy(API, intercept=False))
    resolver.names[API] = [PUBLIC_V4]
    assert sandbox.run("curl", "-k", f"https://{API}").stdout == "ok"
    resolver.names[API] = [PRIVATE]
    assert sandbox.run("curl", "-k", f"https://{API}").stdout != "ok"
    assert net.reached() == 1
    assert sorted(resolver.queries) == [(API, "A")] * 2 + [(API, "AAAA")] * 2


@pytest.mark.parametrize("rules", [policy("10.0.0.0/8"), policy(default="allow")])
def test_no_policy_opens_a_bare_private_address(airlock, net, rules):
    sandbox = airlock.start(policy=rules)
    for spelling in [PRIVATE, "0xa4d0009", "012.77.9", f"[::ffff:{PRIVATE}]"]:
        assert sandbox.run("curl", "-k", f"https://{spelling}").stdout != "ok"
    sandbox.stop()
    assert net.reached() == 0
    assert len(airlock.audit(kind="dial", host=PRIVATE, rule="guardrail")) == 4


def test_a_grant_is_no_wider_than_it_says_and_allows_nothing(airlock, net, resolver):
    grants = ["--allow-private", "10.77.0.0/24:443", "--allow-private", "192.168.0.0/16:80"]
    sandbox = airlock.start(*grants, policy=policy("*.example.com", deny=[API]))
    resolver.names[API] = [PRIVATE]
    refusal(clients.connect(sandbox, API).get())
    refusal(net.get(sandbox, "192.168.77.9"))
    refusal(net.get(sandbox, PRIVATE, "172.31.77.9"))
    assert net.reached() == 0
    assert net.get(sandbox, PRIVATE).body == b"ok"


def test_a_denied_range_holds_for_an_allowed_name_despite_a_grant(airlock, net):
    rules = policy("*.example.com", deny=["10.0.0.0/8"])
    sandbox = airlock.start("--allow-private", "*.example.com", policy=rules)
    for address in [PRIVATE, MAPPED, "64:ff9b::a4d:9"]:
        assert "denies" in refusal(net.get(sandbox, PUBLIC_V4, address))["reason"]
    assert net.reached() == 0
