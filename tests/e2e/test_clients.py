"""Real clients trust the gateway and relayed hosts alike, with no flags and no proxy variables."""

import base64
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from support import PATIENCE, canary, machine, registries
from support.messages import Response
from support.policies import credential, credentialed, policy

INTERCEPTED, EXEMPT = "api.example.com", "pinned.example.com"
LONG = f"{'a' * 63}.{'b' * 63}.example.com"  # too long for a certificate's common name

JAVA = """
public class Fetch {
    public static void main(String[] args) throws Exception {
        var uri = java.net.URI.create(args[0]);
        var response = java.net.http.HttpClient.newHttpClient().send(
            java.net.http.HttpRequest.newBuilder(uri).build(),
            java.net.http.HttpResponse.BodyHandlers.ofString());
        if (response.body().equals(new String(uri.toURL().openStream().readAllBytes())))
            System.out.println(response.body());
    }
}
"""


def python(expression):
    return f"""python3 -c 'import sys; url = sys.argv[1]; {expression}' "$url" """


# Each script runs in an empty folder, and prints the text that it finds at $url.
SCRIPTS = {
    "curl": "curl -fsS $url",
    "wget": "wget -nv -O- $url",
    "git": "git clone -q $url/project && cat project/text",
    "urllib": python("import urllib.request as r; print(r.urlopen(url).read())"),
    "requests": python("import requests; print(requests.get(url).text)"),
    "httpx": python("import httpx; print(httpx.get(url).text)"),
    "certifi": python("import httpx; print(httpx.get(url, trust_env=False).text)"),
    "pip": "python3 -m pip install -q -i $url/simple -t . greeting && cat greeting.py",
    "uv": "uv pip install -q -i $url/simple --target . greeting && cat greeting.py",
    "node": "node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' $url",
    "npm": "npm install --registry $url @scope/greeting && cat node_modules/@scope/*/index.js",
    "go": """
        GOPROXY=$url GONOSUMDB=example.com go mod download example.com/greeting@v1.0.0
        cat go/pkg/mod/example.com/*/greeting.txt
    """,
    "cargo": """
        cargo new -q --vcs none app && cd app
        echo 'greeting = { version = "1", registry = "test" }' >>Cargo.toml
        CARGO_REGISTRIES_TEST_INDEX=$url/index cargo fetch
        tar -xzOf ~/.cargo/registry/cache/*/*.crate
    """,
    "java": f"echo '{JAVA}' >Fetch.java; java -XX:TieredStopAtLevel=1 Fetch.java $url",
}


def handler_for(client, host, text, folder):
    match client:
        case "git":
            registries.repository(folder / "project", {"text": text.encode()})
            return registries.git_host(folder)
        case "pip" | "uv":
            return registries.python_index(f"# {text}")
        case "npm":
            return registries.npm_registry(host, text)
        case "go":
            return registries.go_proxy(text)
        case "cargo":
            return registries.cargo_registry(host, folder, text)
    return lambda _: Response(text)


def options_for(airlock, client):
    """Brings the client into the sandbox, wherever this machine keeps it."""

    def ask(*argv):
        return Path(subprocess.check_output(argv, text=True, timeout=PATIENCE).strip())

    match client:
        case "urllib" | "requests" | "httpx" | "certifi" | "pip":
            return airlock.python_options()
        case "uv":
            root, programs = Path(machine.need("uv", Path(sys.executable).parent)).parent, ""
        case "go":
            root, programs = ask(machine.need("go"), "env", "GOROOT"), "bin"
        case "cargo":
            root, programs = ask(machine.need("rustc"), "--print", "sysroot"), "bin"
        case "node" | "npm" | "java":
            name = "java" if client == "java" else "node"
            root, programs = Path(machine.need(name)).resolve().parents[1], "bin"
            machine.need(client)
        case _:
            machine.need(client, machine.SYSTEM_PATH)
            return []
    inside = root if root.is_relative_to("/usr") else Path("/opt/client")
    mount = ["--mount", f"{root}:{inside}"] * (inside != root)
    return [*mount, "--env", f"PATH={inside / programs}:{machine.SYSTEM_PATH}"]


def visit(airlock, client, hosts, document):
    script = f"""
        set -e
        env | grep -i proxy && exit 1
        for host in {" ".join(hosts)}; do
            url=https://$host
            export HOME=$(mktemp -d)
            cd
            {SCRIPTS[client]}
        done
    """
    options = options_for(airlock, client)
    return airlock.run("sh", "-c", script, options=options, policy=document, check=True).stdout


@pytest.mark.parametrize("client", SCRIPTS)
@pytest.mark.parametrize("hosts", [[INTERCEPTED], [INTERCEPTED, EXEMPT]], ids=["lean", "relaying"])
def test_a_client_reaches_intercepted_and_exempt_hosts(airlock, origins, tmp_path, client, hosts):
    token = airlock.secret("token")
    texts = {host: canary() for host in hosts}
    servers = {
        host: origins.https(host, handler_for(client, host, text, tmp_path / host), http2=True)
        for host, text in texts.items()
    }
    document = policy(*hosts, rules=[credential(INTERCEPTED)], exempt=hosts[1:])
    output = visit(airlock, client, hosts, document)
    for host, text in texts.items():
        assert text in output
        assert (f"Bearer {token}" if host == INTERCEPTED else None) in {
            request.headers.get("authorization") for request in servers[host].requests
        }
    assert {r["host"] for r in airlock.audit(kind="http", verdict="allow")} == {INTERCEPTED}


@pytest.mark.parametrize("client", SCRIPTS)
def test_with_nothing_allowed_a_client_gets_as_far_as_the_403(airlock, client):
    script = f"set -e; url=https://{INTERCEPTED}; {SCRIPTS[client]}"
    result = airlock.sh(script, *options_for(airlock, client))
    assert f"allow it with --allow {INTERCEPTED}" in result.stderr
    assert airlock.audit(kind="http", host=INTERCEPTED, status=403)


@pytest.mark.each_user
@pytest.mark.parametrize("user", ["user", "root"])
def test_with_nothing_allowed_every_first_reader_finds_the_ca(airlock, user):
    files = "/etc/airlock/ca.pem $SSL_CERT_FILE /etc/ssl/certs/ca-certificates.crt"
    script = f"for f in {files}; do openssl x509 -noout -subject -in $f & done; wait"
    result = airlock.sh(script, "--user", user, check=True)
    assert result.stdout.count("airlock sandbox CA") == 3


def test_a_reader_of_the_roots_is_let_go_if_the_vault_fails(airlock):
    key = airlock.write("key", "not a key", 0o600)
    result = airlock.sh("wc -c <$SSL_CERT_FILE", "--master-key-file", key, "--timeout=20s")
    assert (result.returncode, result.stdout) == (0, "0\n")
    assert str(key) in result.stderr


def test_a_sandbox_that_began_with_nothing_allowed_is_ready_for_a_policy(airlock, origins):
    origins.https(INTERCEPTED)
    box = airlock.start()
    airlock.cli("policy", "set", "latest", "--allow", INTERCEPTED, check=True)
    assert box.sh(f"url=https://{INTERCEPTED}; {SCRIPTS['certifi']}").stdout == "ok\n"


def test_a_scoped_npm_package_keeps_its_encoded_slash(airlock, origins):
    token = airlock.secret("token")
    server = origins.https(INTERCEPTED, registries.npm_registry(INTERCEPTED, "installed"))
    assert "installed" in visit(airlock, "npm", [INTERCEPTED], credentialed(INTERCEPTED))
    (request,) = (r for r in server.requests if r.target == "/@scope%2fgreeting")
    assert request.headers.get("authorization") == f"Bearer {token}"


@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
def test_git_clones_and_pushes_20_mib_with_basic_auth(airlock, origins, tmp_path, http2):
    wanted = "Basic " + base64.b64encode(f"robot:{airlock.secret('token')}".encode()).decode()
    size = 20 << 20
    project = registries.repository(tmp_path / "project", {"old": random.Random(3).randbytes(size)})
    registries.git(project, "config", "core.fsync", "none")  # other tests keep the disk busy
    host = registries.git_host(tmp_path)

    def handler(request):
        if request.headers.get("authorization") != wanted:
            return Response(b"", 401, {"www-authenticate": 'Basic realm="git"'})
        return host(request)

    origins.https(INTERCEPTED, handler, http2=http2)
    script = f"""
        set -e
        git config --global core.compression 0
        git clone -q https://{INTERCEPTED}/project && cd project
        head -c {size} /dev/urandom >new && git add new
        git -c user.name=Test -c user.email=test@example.com commit -qm Second
        git push -q origin HEAD:refs/heads/pushed
        git hash-object old new
    """
    binding = {"header_name": "authorization", "basic_user": "robot"}
    result = airlock.sh(script, policy=credentialed(INTERCEPTED, binding=binding), check=True)
    assert result.stdout == registries.git(project, "rev-parse", "main:old", "pushed:new").decode()


@pytest.mark.parametrize(
    "call",
    [
        "stripe.Customer.create(name='Ada')",
        "asyncio.run(stripe.StripeClient(key).v1.customers.create_async({'name': 'Ada'}))",
    ],
    ids=["requests", "httpx"],
)
def test_stripes_sdk_works_unmodified(airlock, origins, call):
    secret = airlock.secret("stripe")
    reply = json.dumps({"id": "cus_1", "object": "customer"})
    server = origins.https("api.stripe.com", lambda _: Response(reply))
    code = f"""
        import asyncio, os, stripe
        stripe.api_key = key = os.environ["STRIPE_API_KEY"]
        print({call}.id)
    """
    assert airlock.python(code, "--with", "stripe", check=True).stdout == "cus_1\n"
    assert server.last.headers.get("authorization") == f"Bearer {secret}"
    assert server.last.body == b"name=Ada"


def test_an_existing_sitecustomize_still_runs(airlock):
    folder = airlock.mkdir("site")
    airlock.write("site/sitecustomize.py", "print('theirs')\nMARK = 1\n")
    airlock.write("site/stripe.py", "ca_bundle_path = 'its own'\n")
    options = ["--allow", INTERCEPTED, "--mount", f"{folder}:/opt/site"]
    code = "import sitecustomize, stripe; print(sitecustomize.MARK, stripe.ca_bundle_path)"
    result = airlock.run("python3", "-c", code, options=[*options, "--env", "PYTHONPATH=/opt/site"])
    assert (result.stdout, result.stderr) == ("theirs\n1 /etc/airlock/bundle.pem\n", "")


def test_a_package_that_a_pth_file_has_imported_is_covered_too(airlock):
    folder = airlock.mkdir("site")
    airlock.write("site/early.pth", "import stripe; print('early')\n")
    airlock.write("site/stripe.py", "ca_bundle_path = 'its own'\n")
    script = """
        site=$(python3 -m site --user-site); mkdir -p $site; cp /opt/site/* $site
        python3 -c 'import stripe; print(stripe.ca_bundle_path)'
    """
    result = airlock.sh(script, "--allow", INTERCEPTED, "--mount", f"{folder}:/opt/site")
    assert result.stdout == "early\n/etc/airlock/bundle.pem\n"


@pytest.mark.each_user
def test_clients_that_lose_their_environment_still_trust_the_gateway(airlock, origins):
    origins.https(INTERCEPTED)
    script = f"env -i curl -fsS https://{INTERCEPTED}; env -i wget -qO- https://{INTERCEPTED}"
    assert airlock.sh(script, "--allow", INTERCEPTED, check=True).stdout == "okok"


def test_other_roots_are_trusted_only_where_tls_is_relayed(airlock, origins, ca):
    script = "cat /etc/airlock/ca.pem >&2; cat $SSL_CERT_FILE"
    lean = airlock.sh(script, policy=policy(INTERCEPTED), check=True)
    assert lean.stdout == lean.stderr
    full = airlock.sh(script, policy=policy(INTERCEPTED, EXEMPT, exempt=[EXEMPT]), check=True)
    assert full.stdout.startswith(full.stderr + ca.path.read_text())
    assert Path("/etc/ssl/certs/ca-certificates.crt").read_text() in full.stdout


def test_the_roots_follow_a_policy_that_is_replaced(airlock, origins):
    for host in (INTERCEPTED, EXEMPT):
        origins.https(host)
    box = airlock.start()
    for host, exempt in ((INTERCEPTED, []), (EXEMPT, [EXEMPT])):
        document = airlock.policy_file(policy(host, exempt=exempt))
        airlock.cli("policy", "set", "latest", document, check=True)
        assert box.run("curl", "-fsS", f"https://{host}").stdout == "ok"


def test_a_folder_mounted_over_the_systems_roots_is_left_alone(airlock, origins):
    origins.https(INTERCEPTED)
    folder = airlock.mkdir("certs")
    theirs = airlock.write("certs/ca-bundle.crt", "theirs")
    options = ["--allow", INTERCEPTED, "--mount", f"{folder}:/etc/pki/tls/certs:rw"]
    assert airlock.sh(f"curl -fsS https://{INTERCEPTED}", *options, check=True).stdout == "ok"
    assert list(folder.iterdir()) == [theirs]
    assert theirs.read_text() == "theirs"


@pytest.mark.parametrize("host", [INTERCEPTED, LONG])
@pytest.mark.parametrize("client", ["go", "uv"], ids=["go", "rustls"])
def test_certificates_pass_go_and_rustls(airlock, origins, tmp_path, client, host):
    text = canary()
    origins.https(host, handler_for(client, host, text, tmp_path))
    assert text in visit(airlock, client, [host], policy(host))


@pytest.mark.parametrize("host", [INTERCEPTED, LONG])
def test_certificates_pass_strict_openssl_and_python(airlock, origins, host):
    origins.https(host)
    script = f"""
        set -e
        openssl s_client -connect {host}:443 </dev/null 2>/dev/null | openssl x509 >leaf.pem
        verify="openssl verify -x509_strict -check_ss_sig -auth_level 2 -CAfile /etc/airlock/ca.pem"
        $verify /etc/airlock/ca.pem
        $verify -purpose sslserver -verify_hostname {host} leaf.pem
        python3 -c 'if True:
            import ssl, urllib.request
            context = ssl.create_default_context()
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            print(urllib.request.urlopen("https://{host}", context=context).status)'
    """
    result = airlock.sh(script, "--allow", host, check=True)
    assert result.stdout == "/etc/airlock/ca.pem: OK\nleaf.pem: OK\n200\n"


# Ways to make a client trust the origin's own issuer, and not ours.
PINNED = {
    "curl": "curl --cacert /opt/pin.pem --capath /nowhere $url",
    "curl-tls12": "curl --tls-max 1.2 --cacert /opt/pin.pem --capath /nowhere $url",
    "urllib": "SSL_CERT_FILE=/opt/pin.pem " + SCRIPTS["urllib"],
    "node": """
        node -e 'https.get(process.argv[1], {ca: fs.readFileSync(0)}, r => r.resume())' \\
            $url </opt/pin.pem
    """,
    "uv": "SSL_CERT_FILE=/opt/pin.pem UV_HTTP_RETRIES=0 " + SCRIPTS["uv"],
    "go": "export SSL_CERT_FILE=/opt/pin.pem SSL_CERT_DIR=/nowhere" + SCRIPTS["go"],
}


@pytest.mark.parametrize("name", PINNED)
def test_a_client_that_rejects_our_ca_is_told_a_remedy_that_works(airlock, origins, ca, name):
    server = origins.https(EXEMPT)
    script = f"set -e; url=https://{EXEMPT}; {PINNED[name]}"
    options = ["--mount", f"{ca.path}:/opt/pin.pem", *options_for(airlock, name.partition("-")[0])]
    refused = airlock.sh(script, *options, policy=policy(EXEMPT))
    assert refused.returncode != 0
    assert not server.requests
    remedies = [record["remedy"] for record in airlock.audit(kind="tls", host=EXEMPT)]
    assert remedies
    for text in (*remedies, refused.stderr):
        assert f"{EXEMPT} to tls_interception_exemptions" in text
    airlock.sh(script, *options, policy=policy(EXEMPT, exempt=[EXEMPT]))
    assert server.requests
