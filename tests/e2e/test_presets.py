"""--with and --allow, from inside a sandbox, against local stand-ins for each service."""

import base64

import pytest

from support.policies import policy, selector


def bearer(key):
    return "authorization", f"Bearer {key}"


def basic(key, user="x-access-token"):
    return "authorization", "Basic " + base64.b64encode(f"{user}:{key}".encode()).decode()


def status(url, *flags):
    """A line of shell that prints the status of a request."""
    return f"curl -so /dev/null -w '%{{http_code}} ' {' '.join(flags)} {url}\n"


@pytest.mark.parametrize(
    ("preset", "variable", "hosts"),
    [
        ("anthropic", "ANTHROPIC_API_KEY", {"api.anthropic.com": lambda key: ("x-api-key", key)}),
        ("openai", "OPENAI_API_KEY", {"api.openai.com": bearer}),
        ("stripe", "STRIPE_API_KEY", {"api.stripe.com": bearer, "files.stripe.com": bearer}),
        (
            "github",
            "GH_TOKEN",
            {"api.github.com": bearer, "uploads.github.com": bearer, "github.com": basic},
        ),
    ],
)
def test_a_preset_swaps_the_stand_in_for_the_key(airlock, origins, preset, variable, hosts):
    servers = {host: origins.https(host) for host in hosts}
    key = airlock.secret(preset)
    flags = f'-d x -H "Authorization: Bearer ${variable}"'
    script = "".join(status(f"https://{host}/v1/x", flags) for host in hosts)
    result = airlock.sh(f"{script}echo ${variable}", "--with", preset, check=True)
    assert result.stdout == "200 " * len(hosts) + "sk_airlock_placeholder\n"
    for host, form in hosts.items():
        name, value = form(key)
        headers = servers[host].last.headers
        assert headers.get(name) == value
        assert "placeholder" not in str(headers)


GEMINI = "generativelanguage.googleapis.com"


@pytest.mark.parametrize(
    ("preset", "variable", "url", "form"),
    [
        ("gemini", "GEMINI_API_KEY", f"{GEMINI}/v1beta/models", lambda k: ("x-goog-api-key", k)),
        ("gemini", "GEMINI_API_KEY", f"{GEMINI}/v1beta/openai/models", bearer),
        ("gitlab", "GITLAB_TOKEN", "gitlab.com/api/v4/projects/group%2Fproject", bearer),
        ("gitlab", "GITLAB_TOKEN", "gitlab.com/g/p.git/info/refs", lambda k: basic(k, "oauth2")),
        ("slack", "SLACK_BOT_TOKEN", "slack.com/api/auth.test", bearer),
        ("slack", "SLACK_BOT_TOKEN", "files.slack.com/files-pri/T1-F1/a.txt", bearer),
    ],
)
def test_a_preset_sends_the_key_as_the_path_wants_it(airlock, origins, preset, variable, url, form):
    server = origins.https(url.split("/")[0])
    name, value = form(airlock.secret(preset))
    own = [f'-H "{field}: ${variable}"' for field in ("Private-Token", "X-Goog-Api-Key")]
    script = status(f'"https://{url}?key=${variable}"', *own) + f"echo ${variable}"
    assert airlock.sh(script, "--with", preset).stdout == "200 sk_airlock_placeholder\n"
    assert server.last.headers.get(name) == value
    assert "placeholder" not in f"{server.last.target} {server.last.headers}"


def test_gitlabs_token_cannot_be_traded_for_a_new_one(airlock, origins):
    api = origins.https("gitlab.com")
    airlock.secret("gitlab")
    own = "https://gitlab.com/api/v4/personal_access_tokens/self"
    script = (
        status(f"{own}/rotate", "-d x")
        + status("https://gitlab.com/api/v4/user/personal_access_tokens", "-d x")
        + status("https://gitlab.com/api/v4/user/personal_access_tokens.json", "-d x")
        + status("https://gitlab.com/api/v4/user/keys", "-d x")
        + status("https://gitlab.com/jwt/auth")
        + status("https://gitlab.com/jwt/auth.json")
        + status(own)
    )
    assert airlock.sh(script, "--with", "gitlab").stdout == "403 " * 6 + "200 "
    assert len(api.requests) == 1


def test_a_download_host_gets_no_key_and_takes_no_upload(airlock, origins):
    store = origins.https("release-assets.githubusercontent.com")
    key = airlock.secret("github")
    url = "https://release-assets.githubusercontent.com/a?sig=1"
    result = airlock.sh(status(url) + status(url, "-d x"), "--with", "github")
    assert result.stdout == "200 403 "
    assert (store.last.method, store.last.target) == ("GET", "/a?sig=1")
    assert key not in str(store.last.headers)


def test_a_deny_in_the_file_restricts_a_preset(airlock, origins):
    api = origins.https("api.github.com")
    airlock.secret("github")
    file = airlock.policy_file(policy(deny=[selector("api.github.com", methods=["DELETE"])]))
    url = "https://api.github.com/repos/o/r"
    script = status(url) + status(url, "-X DELETE")
    assert airlock.sh(script, "--with", "github", "--policy", file).stdout == "200 403 "
    assert api.last.method == "GET"


def test_allow_opens_the_web_ports_or_the_one_that_it_names(airlock, origins):
    for host in ("a.example.com", "b.example.com"):
        origins.http(host)
        origins.https(host)
        origins.http(host, port=8080)
    script = "".join(
        status(url.format(host))
        for host in ("a.example.com", "b.example.com")
        for url in ("http://{}", "https://{}", "http://{}:8080")
    )
    result = airlock.sh(script, "--allow", "A.example.com", "--allow", "b.example.com:8080")
    assert result.stdout == "200 200 403 " + "403 403 200 "
