"""Secrets that have a source, from `airlock secret set` to a sandbox's request."""

import json
import os
import signal
import time

import pytest

from security import canary_search as search
from security.gateway.test_query_keys import keyed
from support import PATIENCE, aws, canary, machine, providers, wait_until
from support.absence import canaries_in
from support.clients import connect
from support.messages import Response
from support.policies import credential, credentialed, policy
from support.providers import Gate, GitHub, SecretsManager, TokenServer, pem, reply, rfc3339
from support.s3 import KEY_ID
from support.scene import API, OTHER, URL, token_in
from support.vault import FETCHED, WANT, Vault, frame, sql, stored

CURL = ["curl", "-sS", "-w", "\n%{http_code}"]


@pytest.fixture
def api(origins):
    return origins.https(API, lambda request: Response(f"{request.headers.get('authorization')}"))


@pytest.fixture
def tokens(origins):
    return TokenServer(origins)


def parted(output):
    body, _, status = output.rpartition("\n")
    return int(status), body


def get(sandbox, url=URL):
    return parted(sandbox.run(*CURL, url).stdout)


def sent(sandbox, api):
    """The token that a request carries."""
    status, body = get(sandbox)
    assert status == 200, body
    assert "canary-" not in body
    return token_in(api.last)


def failure(sandbox):
    status, body = get(sandbox)
    assert status == 503, body
    assert "canary-" not in body
    return json.loads(body)["reason"]


def check(airlock, name="token", *options):
    return airlock.cli("secret", "check", name, *dialling(airlock), *options)


def dialling(airlock):
    return ["--resolver", airlock.resolver, *airlock.options]


def set_from(airlock, source, *options, name="token"):
    airlock.cli("secret", "set", name, "--from", source, *options, check=True)


def found_in_gateway(sandbox):
    return search.in_memory(sandbox.pid("airlock-gateway"))


# Tokens


@pytest.mark.as_root  # to read the gateway's memory
def test_one_refresh_serves_every_sandbox(airlock, api, tokens):
    first, gate = tokens.refresh_token, Gate(tokens.origin)
    airlock.secret("token", tokens.document(refreshing=True), "--type", "oauth2")
    sandboxes = [airlock.start(policy=credentialed(API)) for _ in range(3)]
    clients = [sandbox.connect(API, 443).start_tls(API) for sandbox in sandboxes for _ in range(2)]
    for client in clients:
        client.sendall(f"GET / HTTP/1.1\r\nHost: {API}\r\nConnection: close\r\n\r\n".encode())
    gate.open()
    assert all(client.read_all().startswith(b"HTTP/1.1 200") for client in clients)
    airlock.cli("secret", "list", check=True)  # by now the vault has begun any second fetch
    wait_until(lambda: not airlock.pids("airlock-provider"))
    assert len(tokens.origin.requests) == 1
    assert [token_in(request) for request in api.requests] == tokens.issued * 6
    assert found_in_gateway(sandboxes[0]) == set(tokens.issued)
    assert canaries_in(sandboxes[0]) == set()
    record = stored(airlock)["token"]
    assert tokens.refresh_token.encode() in record
    assert first.encode() not in record
    assert tokens.issued[0].encode() not in record
    assert search.in_files(airlock.home) == set()


def test_a_token_is_renewed_unasked_before_it_expires(airlock, api, tokens):
    """A loaded machine may make a renewal late, and then gets a token that lasts longer."""
    tokens.lifetime, times = 2, []

    def handle(request):
        times.append(time.monotonic())
        if len(times) > 1:
            timely = times[-1] - times[-2] < 0.85 * tokens.lifetime
            tokens.lifetime = 3600 if timely else 2 * tokens.lifetime
        return tokens.handle(request)

    tokens.origin.handler = handle
    airlock.secret("token", tokens.document(refreshing=True), "--type", "oauth2")
    sandbox = airlock.start(policy=credentialed(API))
    get(sandbox, f"https://{OTHER}")  # starts the gateway
    wait_until(lambda: tokens.lifetime == 3600, "a renewal in good time")
    assert times[-1] - times[-2] > 1
    renewals = len(times)
    wait_until(lambda: [sent(sandbox, api)] == tokens.issued[renewals - 1 :])


def test_a_failed_renewal_leaves_the_old_token_in_use_and_masked_after(airlock, api, tokens):
    airlock.secret("token", tokens.document(), "--type", "oauth2")
    sandbox = airlock.start(policy=credentialed(API))
    old = sent(sandbox, api)
    tokens.origin.handler = lambda _: reply(500)
    assert "500" in check(airlock).stderr
    assert sent(sandbox, api) == old
    tokens.origin.handler = tokens.handle
    assert "is good for" in check(airlock).stdout
    api.handler = lambda _: Response(old)
    wait_until(lambda: sent(sandbox, api) == tokens.issued[1])
    assert sent(airlock.start(policy=credentialed(API)), api) == tokens.issued[1]


def test_an_expired_token_is_never_sent(airlock, api, tokens):
    tokens.lifetime = 2
    tokens.origin.handler = lambda r: reply(500) if tokens.issued else tokens.handle(r)
    airlock.secret("token", tokens.document(), "--type", "oauth2")
    sandbox = airlock.start(policy=credentialed(API))
    get(sandbox)
    expiry = time.time() + tokens.lifetime
    wait_until(lambda: time.time() > expiry)
    assert "500" in failure(sandbox)


def test_a_refresh_token_is_stored_before_its_access_token_is_used(airlock, api, tokens):
    airlock.secret("token", tokens.document(refreshing=True), "--type", "oauth2")
    sql(airlock, "CREATE TRIGGER t BEFORE INSERT ON secrets BEGIN SELECT RAISE(FAIL, 'full'); END")
    sandbox = airlock.start(policy=credentialed(API))
    assert "store the new refresh token" in failure(sandbox)
    assert (len(tokens.issued), api.requests) == (1, [])
    sql(airlock, "DROP TRIGGER t")
    wait_until(lambda: get(sandbox)[0] == 200, "the store to be tried again")
    assert token_in(api.last) == tokens.issued[-1]
    assert tokens.refresh_token.encode() in stored(airlock)["token"]


def test_a_vault_that_is_told_to_leave_first_stores_the_refresh_token(airlock, tokens):
    gate = Gate(tokens.origin)
    airlock.secret("token", tokens.document(refreshing=True), "--type", "oauth2")
    asking = airlock.popen("secret", "check", "token", *dialling(airlock))
    gate.await_request()
    asking.kill()
    asking.wait(PATIENCE)
    (vault,) = airlock.pids("airlock-vault")
    os.kill(vault, signal.SIGTERM)
    gate.open()
    wait_until(lambda: not machine.alive(vault))
    assert check(airlock).returncode == 0
    assert len(tokens.issued) == 2


def test_a_refresh_token_outlasts_a_new_master_key(airlock, tokens):
    gate = Gate(tokens.origin)
    airlock.secret("token", tokens.document(refreshing=True), "--type", "oauth2")
    asking = airlock.popen("secret", "check", "token", *dialling(airlock))
    gate.await_request()
    airlock.cli("secret", "rotate-key", check=True)
    gate.open()
    assert asking.wait(PATIENCE) == 0
    assert tokens.refresh_token.encode() in stored(airlock)["token"]


def test_an_installation_token(airlock, origins, api, app_key):
    github = GitHub(origins, app_key)
    app = {"app_id": 7, "installation_id": 42, "private_key": pem(app_key), "repositories": ["a"]}
    airlock.secret("token", json.dumps(app), "--type", "github-app")
    sandbox = airlock.start(policy=credentialed(API))
    assert [sent(sandbox, api), sent(sandbox, api)] == github.issued * 2
    assert github.asked == {"repositories": ["a"]}


# Providers


@pytest.mark.as_root
def test_hashicorp_vault_by_a_login_in_a_file(airlock, api, hashicorp):
    value = canary()
    hashicorp.call("secret/data/app", data={"key": value})
    login = airlock.write("login", hashicorp.token + "\n")
    set_from(airlock, f"file:{login}", "--logins", name="reader")
    set_from(airlock, f"hashicorp-vault:{hashicorp.url('secret/data/app')}", "--login", "reader")
    sandbox = airlock.start(policy=credentialed(API))
    assert sent(sandbox, api) == value
    assert found_in_gateway(sandbox) == {value}
    assert canaries_in(sandbox) == search.in_files(airlock.home) == set()
    assert (
        "reader is not set" in airlock.run("true", policy=credentialed(API, secret="reader")).stderr
    )


def test_a_login_goes_only_to_its_hosts(airlock, origins):
    aws = SecretsManager(origins)
    source = "aws-secrets-manager:" + aws.put("app", SecretString=canary())
    airlock.secret("reader", aws.login, "--logins")
    set_from(airlock, source, "--login", "reader")
    assert check(airlock).returncode == 0
    airlock.secret("reader", aws.login, "--logins", "--host", OTHER)
    assert "reader is not bound to secretsmanager." in check(airlock).stderr
    assert len(aws.origin.requests) == 1


def test_a_login_that_fails_is_tried_once_for_sandboxes_whose_settings_differ(airlock):
    runs, go = airlock.work / "runs", airlock.work / "go"
    line = f"echo >> {runs}; until [ -e {go} ]; do sleep 0.02; done; exit 1"
    set_from(airlock, f"command:{line}", "--logins", name="reader")
    for name in "ab":
        set_from(airlock, f"hashicorp-vault:{URL}/v1/kv/{name}", "--login", "reader", name=name)
    with Vault(airlock) as vault:
        leases = [vault.lease(credentialed(API, secret=n), settings=n.encode()) for n in "ab"]
        go.touch()
        for lease in leases:
            while b"its login could not be fetched" not in (received := lease.receive())[1]:
                pass
            assert received[0] == FETCHED
    assert runs.read_text() == "\n"


def test_one_tenants_slow_sources_hold_up_no_other_tenant(airlock):
    """A vault runs 32 providers at once."""
    pids, names = airlock.write("pids", ""), [f"s{i}" for i in range(32)]
    slow = providers.source("command", f"echo $$ >> {pids}; exec sleep 600")
    set_from(airlock, "command:echo value")
    with Vault(airlock) as vault:
        for name in names:
            vault.set_source(name, slow, tenant="acme")
        rules = [credential(API, name, rule_id=name, path_prefix=f"/{name}/") for name in names]
        vault.lease(policy(API, rules=rules), tenant="acme")
        wait_until(pids.read_text, "a slow source to start")
        assert "is good for" in check(airlock).stdout
        assert all(machine.alive(int(pid)) for pid in pids.read_text().split())


def test_a_file_is_read_again_and_its_faults_are_the_operators_to_see(airlock, api):
    path = airlock.write("value", first := canary())
    set_from(airlock, f"file:{path}", "--ttl", "1s")
    sandbox = airlock.start(policy=credentialed(API))
    assert sent(sandbox, api) == first
    airlock.write("next", second := canary()).rename(path)
    wait_until(lambda: sent(sandbox, api) == second)
    path.unlink()
    assert str(path) in check(airlock).stderr
    wait_until(lambda: get(sandbox)[0] != 200)
    assert failure(sandbox).endswith("its file or command gave no value")


def test_a_value_that_would_split_a_header_is_not_sent(airlock, api):
    set_from(airlock, r"command:printf 'a\r\nx-more: b'")
    assert "has a line end" in failure(airlock.start(policy=credentialed(API)))
    assert api.requests == []


def test_a_provider_that_is_down_fails_only_its_own_requests(airlock, origins, api, tokens):
    other, plain = origins.https(OTHER), airlock.secret("plain")
    tokens.origin.handler = lambda _: reply(502)
    airlock.secret("token", tokens.document(), "--type", "oauth2")
    rules = [credential(API), credential(OTHER, "plain", rule_id="other")]
    sandbox = airlock.start(policy=policy(API, OTHER, rules=rules))
    reason = failure(sandbox)
    assert f"the secret token could not be fetched: oauth2:{tokens.URL}" in reason
    assert (get(sandbox, f"https://{OTHER}")[0], token_in(other.last)) == (200, plain)
    assert sandbox.run(*CURL, f"{URL}/[1-50]").stdout.count("\n503") == 50
    assert len(tokens.origin.requests) < 15
    assert api.requests == []
    tokens.origin.handler = tokens.handle
    wait_until(lambda: get(sandbox)[0] == 200, "the provider to be tried again")
    sandbox.stop()
    assert airlock.audit(host=API, status=503, reason=reason)


def test_a_bound_source_is_not_fetched_for_another_host(airlock, tokens):
    airlock.secret("token", tokens.document(), "--type", "oauth2", "--host", OTHER)
    done = airlock.run("true", policy=credentialed(API))
    assert (done.returncode, tokens.origin.requests) == (125, [])
    assert f"is bound to {OTHER}" in done.stderr


def test_a_lease_can_have_only_its_own_secrets_fetched(airlock):
    value, marker = airlock.secret("token"), airlock.work / "ran"
    set_from(airlock, f"command:touch {marker}", name="other")
    with Vault(airlock) as vault:
        lease = vault.lease(credentialed(API))
        lease.update()
        lease.send(frame(WANT, b"token"))
        assert lease.update() == {"token": value}
        lease.send(frame(WANT, b"other"))
        assert lease.receive() is None
    assert not marker.exists()


@pytest.mark.as_root
@pytest.mark.parametrize("change", ["policy", "removed", "replaced", "rebound"])
def test_a_value_is_dropped_if_things_changed_while_it_was_fetched(airlock, api, tokens, change):
    gate, document = Gate(tokens.origin), tokens.document(refreshing=True)
    airlock.secret("token", document, "--type", "oauth2")
    sandbox = airlock.start(policy=credentialed(API))
    client = sandbox.connect(API, 443).start_tls(API)
    client.sendall(f"GET / HTTP/1.1\r\nHost: {API}\r\nConnection: close\r\n\r\n".encode())
    gate.await_request()
    if change == "policy":
        airlock.cli("policy", "set", "latest", "--allow", API, check=True)
    elif change == "removed":
        airlock.cli("secret", "rm", "token", check=True)
    elif change == "replaced":
        airlock.secret("token", "the operator's")
    else:
        airlock.secret("token", document, "--type", "oauth2", "--host", OTHER)
    gate.open()
    client.read_all()
    wait_until(lambda: tokens.issued and not airlock.pids("airlock-provider"))
    airlock.cli("secret", "list", check=True)  # by now the vault has read the provider's answer
    expected = {"policy": (200, "None"), "replaced": (200, "Bearer ")}.get(change, (403, ""))
    status, body = get(sandbox)
    assert status == expected[0] and body.startswith(expected[1])
    assert not any("canary-" in str(request.headers) for request in api.requests)
    assert found_in_gateway(sandbox) == set()
    # The new refresh token is kept, but never over what the operator did.
    record = stored(airlock).get("token", b"")
    assert (tokens.refresh_token.encode() in record) == (change in ("policy", "rebound"))


def test_a_bad_source_is_explained_and_loses_nothing(airlock):
    value, arn = airlock.secret("token"), "arn:aws:secretsmanager:us-east-1:123456789012:secret:a"
    for options, document, cause in [
        (["--from", "file:relative"], "", "absolute path"),
        (["--from", "ftp:x"], "", "a source starts with"),
        (["--from", f"aws-secrets-manager:{arn}"], "", "needs --login"),
        (["--from", f"aws-secrets-manager:{arn}", "--login", "no"], "", "login no is not set"),
        (["--from", "command:true", "--ttl", "2d"], "", "from 1s to 1d"),
        (["--ttl", "1m"], canary(), "for a secret with a source"),
        (["--type", "oauth2"], canary(), "not a JSON object"),
        (["--type", "oauth2"], json.dumps({canary(): "x"}), "unknown key"),
    ]:
        done = airlock.cli("secret", "set", "token", *options, input=document)
        assert done.returncode != 0 and cause in done.stderr
        assert "canary-" not in done.stderr
    assert stored(airlock) == {"token": value.encode()}


def test_a_stored_value_cannot_be_made_a_source_nor_a_source_a_value(airlock, tokens):
    """Else whoever could write to the store would have a client's secret sent as a token."""
    airlock.secret("token", tokens.document(), "--type", "oauth2")
    airlock.secret("plain")
    sql(airlock, "UPDATE secrets SET source = CASE source WHEN '' THEN 'command:x' ELSE '' END")
    assert airlock.cli("secret", "list").stdout.count("(damaged)") == 2


# Other kinds of rule


def test_aws_calls_are_signed_with_a_credential_processs_key(airlock, origins):
    sts, secret, token = origins.https(aws.STS), canary(), canary()
    key = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": secret, "SessionToken": token}
    printed = airlock.write("key", json.dumps(key | {"Expiration": rfc3339(time.time() + 3600)}))
    set_from(airlock, f"command:cat {printed}", name="aws")
    sts.handler = lambda _: Response(f"{secret} {token}")
    client = connect(airlock.start(policy=aws.signing()), aws.STS)
    answer = client.get("/?Action=GetCallerIdentity", aws.authorization("sts"))
    assert (answer.status, search.in_bytes(answer.body)) == (200, set())
    aws.assert_signed(sts.last, secret, "sts")
    assert sts.last.headers.get("x-amz-security-token") == token


def test_a_query_key_waits_for_its_source(airlock, api, tokens):
    gate = Gate(tokens.origin)
    airlock.secret("token", tokens.document(), "--type", "oauth2")
    client = connect(airlock.start(policy=keyed()), API)
    exchange = client.send("GET", "/v1")
    gate.open()
    assert client.response(exchange).status == 200
    assert api.last.target == f"/v1?appid={tokens.issued[0]}"


def test_a_mail_login_waits_for_its_source_or_says_why_it_failed(airlock, mail):
    m, path = mail(), airlock.work / "password"
    set_from(airlock, f"command:cat {path}", name="mail")
    code, text = m.eval("outcome(lambda: connect('starttls').noop())")
    assert code >= 400 and b"the secret mail could not be fetched" in text
    airlock.write(path, m.password)
    set_from(airlock, f"command:cat {path}", name="mail")
    assert m.eval("outcome(lambda: connect('starttls').noop())")[0] == 250
    assert m.server.logins[-1][1] == m.password
