"""The dashboard, in headless Chromium."""

import base64
import contextlib
import hashlib
import re
import sqlite3
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from support import PATIENCE, wait_until
from support.audit_log import append, folder_of, line
from support.policies import credentialed
from support.scene import API, OTHER
from support.tenants import good, import_template, status_of

WEB = Path(__file__).parents[3] / "web"
HOSTILE = '"><img src=x onerror=window.hit=1><script>window.hit=1</script>'
NOW = "2999-01-01T00:00:00.000Z"

expect.set_options(timeout=PATIENCE * 1000)


class Dashboard:
    """A tab that is signed in. It must throw nothing, break no CSP rule and ask no other host."""

    def __init__(self, page, server):
        self.page, self.server, self.faults, self.requests = page, server, [], []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._on_console)
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(server.url)

    def _on_console(self, message):
        if re.search("Content Security Policy|Trusted", message.text):
            self.faults.append(message.text)

    def sign_in(self, key):
        self.page.get_by_label("API key").fill(key)
        self.press("Sign in")

    def go(self, *parts):
        self.page.goto(f"{self.server.url}/dashboard/#/{'/'.join(parts)}")

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def agree(self, name):
        self.press(name, self.page.get_by_role("dialog"))

    def rows(self, label, text=None):
        return self.page.get_by_role("region", name=label).locator("tbody tr", has_text=text)

    def check(self):
        assert self.faults == []
        assert all(url.startswith(f"{self.server.url}/") for url in self.requests)
        assert not any(self.server.key in url for url in self.requests)
        assert self.page.evaluate("window.hit") is None
        assert self.page.locator("main :is(img, script, iframe, a:not([href^='#/']))").count() == 0


@pytest.fixture
def open_dashboard(page):
    opened = []

    def start(server):
        opened.append(Dashboard(page, server))
        opened[-1].sign_in(server.key)
        expect(page.get_by_role("heading", name="Sandboxes")).to_be_visible()
        return opened[-1]

    yield start
    for dashboard in opened:
        dashboard.check()


def test_its_files_are_those_of_web_and_only_its_page_may_call(server):
    stranger = server.client(None)
    for file in WEB.iterdir():
        answer = stranger.get(f"/dashboard/{file.name}")
        assert answer.content == file.read_bytes()
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]
    assert stranger.get("/dashboard/..%2fserver.db").status_code == 404

    def status(client, fields, path="/v1/sandboxes"):
        return client.get(path, headers={"x-airlock-dashboard": "1"} | fields).status_code

    for own in ({"sec-fetch-site": "same-origin"}, {"origin": server.url}):
        assert (status(server.api, own), status(stranger, own)) == (200, 401)
        assert status(server.api, own, "/v2/sandboxes") == 403
    for foreign in (
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site", "origin": server.url},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": f"{server.url}.example.com"},
    ):
        assert status(server.api, foreign) == 403, foreign


def test_without_keys_a_name_that_was_pointed_at_us_is_not_the_dashboard(serve):
    server = serve("--no-auth")
    for name, answered in [
        ("localhost", True),
        ("rebound.example.com", False),
        ("8000-x.sandbox.localhost", False),
        (f"8000-{'0' * 32}.sandbox.localhost", False),
    ]:
        own = {"host": name, "origin": f"http://{name}", "x-airlock-dashboard": "1"}
        for fields in (own, own | {"sec-fetch-site": "same-origin"}):
            answer = server.api.get("/v1/sandboxes", headers=fields)
            assert answer.is_success == answered, fields
    asking = {"origin": "null", "access-control-request-headers": "x-airlock-dashboard"}
    answer = server.api.options("/v1/sandboxes", headers=asking)
    assert not answer.is_success and "access-control-allow-origin" not in answer.headers


def test_it_shows_nothing_without_a_good_key(airlock, server, page):
    server.create(name="private")
    dashboard = Dashboard(page, server)
    dashboard.sign_in("e2b_wrong")
    expect(page.get_by_role("alert")).to_have_text("this server has no such API key")
    dashboard.sign_in(server.key)
    expect(dashboard.rows("Sandboxes")).to_contain_text(["private"])
    page.reload()
    expect(dashboard.rows("Sandboxes")).to_contain_text(["private"])
    assert page.context.cookies() == [] and page.evaluate("localStorage.length") == 0
    dashboard.press("Sign out")
    assert page.evaluate("sessionStorage.length") == 0

    dashboard.sign_in(server.new_key("brief"))
    expect(dashboard.rows("Sandboxes")).to_have_count(1)
    airlock.cli("key", "revoke", "brief", check=True)
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    assert "private" not in page.content()
    dashboard.check()


def test_a_denied_host_is_seen_and_allowed(airlock, origins, serve, page, open_dashboard):
    origins.https(API)
    origins.https(OTHER)
    token = airlock.secret("token", None, "--host", API)
    server = serve()
    dashboard = open_dashboard(server)
    sandbox = server.create(name="agent", network_policy=credentialed(API))
    expect(dashboard.rows("Sandboxes", "agent")).to_contain_text(re.compile(r"running.*%.*iB"))

    dashboard.go("secrets")
    expect(dashboard.rows("Secrets", "token")).to_contain_text("never")
    dashboard.go("traffic")
    expect(page.get_by_text("live", exact=True)).to_be_visible()
    assert status_of(server, server.api, sandbox, f"https://{API}/charges") == 200
    assert status_of(server, server.api, sandbox, f"https://{OTHER}/docs") == 403
    expect(dashboard.rows("Records", "/charges")).to_contain_text(
        re.compile("agentallow.*200token")
    )
    dashboard.press("Denied")
    expect(dashboard.rows("Records", "/docs")).to_contain_text("403")
    expect(dashboard.rows("Records", "/charges")).to_have_count(0)

    dashboard.press("Allow…", dashboard.rows("Denied hosts", OTHER))
    expect(page.get_by_role("dialog")).to_contain_text(f"{OTHER} on ports 80 and 443")
    page.keyboard.press("Enter")  # which cancels
    assert OTHER not in server.api.get(f"/v1/sandboxes/{sandbox}/network-policy").text
    dashboard.press("Allow…", dashboard.rows("Denied hosts", OTHER))
    dashboard.agree("Allow")
    expect(page.get_by_role("status")).to_contain_text(f"Allowed {OTHER}")
    assert status_of(server, server.api, sandbox, f"https://{OTHER}/docs") == 200

    dashboard.go("sandboxes", sandbox)
    dashboard.press("Hosts")
    expect(dashboard.rows("Hosts", API)).to_contain_text("token")
    line = page.get_by_role("figure", name="Memory").locator("polyline")
    expect(line).to_have_attribute("points", re.compile(r"\d \d"))
    dashboard.go("secrets")
    expect(dashboard.rows("Secrets", "token").locator("time")).to_be_visible()
    assert token not in page.content()


def test_a_terminal_snapshots_and_verbs(server, page, open_dashboard):
    dashboard = open_dashboard(server)
    dashboard.go("templates")
    dashboard.press("New sandbox", dashboard.rows("Templates", "host"))
    page.get_by_label("Name").fill("scratch")
    dashboard.agree("Create")
    expect(page.get_by_role("heading", level=1)).to_have_text("scratchrunning")
    sandbox = page.url.rpartition("/")[2]
    screen = page.locator(".terminal .lines")

    def run(command, output):
        expect(page.get_by_text("Connected.")).to_be_visible()
        screen.click()
        page.keyboard.insert_text(command)
        page.keyboard.press("Enter")
        expect(screen).to_contain_text(output)

    dashboard.press("Terminal")
    run("echo saved >~/f; printf '\\033[31mr%sd\\033[m 漢\\n' e", "red 漢")
    expect(screen.get_by_text("red", exact=True)).to_have_css("color", "rgb(242, 112, 107)")
    run("sh -c 'echo $((6*7))s; exec sleep 600'", "42s")
    page.keyboard.press("Control+c")
    run("echo status=$?", "status=130")
    page.set_viewport_size({"width": 700, "height": 900})
    expect(screen.locator("> div")).to_have_count(29)
    run("echo rows=$(stty size)", "rows=29 ")

    server.kill()
    expect(page.locator("#offline")).to_be_visible()
    server.start()
    run("echo back=$((1+1))", "back=2")
    assert screen.inner_text().count("status=130") == 1
    run("seq 10000", "900090019002")  # from the history, which is drawn after the flood

    dashboard.press("Snapshots")
    dashboard.press("Take a snapshot")
    page.keyboard.type("good\n")
    expect(dashboard.rows("Snapshots", "good")).to_contain_text("ready")
    server.run(sandbox, "sh", "-c", "echo spoilt >~/f")
    dashboard.press("Roll back")
    dashboard.agree("Roll back")
    expect(page.get_by_role("status")).to_contain_text("Rolled back")
    dashboard.press("Terminal")
    dashboard.press("New shell")
    run("echo f=$(cat ~/f)", "f=saved")

    dashboard.go("snapshots")
    expect(dashboard.rows("Snapshots", "good")).to_be_visible()
    processes = f"/v1/sandboxes/{sandbox}/processes"
    wait_until(lambda: good(server.api.get(processes))["data"] == [], "the shell to be ended")
    dashboard.go("sandboxes", sandbox)
    dashboard.press("Pause")
    expect(page.get_by_role("heading", level=1)).to_contain_text("paused")
    dashboard.press("Delete")
    dashboard.agree("Delete")
    expect(page.get_by_text("No sandboxes yet")).to_be_visible()


def test_hostile_strings_stay_text(airlock, server, page, open_dashboard):
    import_template(airlock, "tools", "default")
    name = f"{HOSTILE}\u202e\x1b" + "W" * 150
    sandbox = server.create(name=name, metadata={HOSTILE: HOSTILE})
    server.do(sandbox, "checkpoint", label=HOSTILE)
    path = "/<svg/onload=window.hit=1>"
    server.run(sandbox, "curl", "-g", f"http://{OTHER}{path}")
    dashboard = open_dashboard(server)

    def shows(locator, text=HOSTILE):
        expect(locator.first).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        dashboard.check()

    shows(dashboard.rows("Sandboxes"), HOSTILE + "\\u{202e}\\u{1b}")
    dashboard.go("snapshots")
    shows(dashboard.rows("Snapshots"))
    dashboard.press("Delete")
    shows(page.get_by_role("dialog"))
    dashboard.go("templates")
    shows(dashboard.rows("Templates", "tools"), "tenant")
    dashboard.go("sandboxes", "<img%20src=x>")
    shows(page.locator(".problems"), "must be")
    dashboard.go("sandboxes", sandbox)
    shows(page.get_by_role("heading", level=1))
    shows(dashboard.rows("Records", "svg"), path)
    dashboard.press("Details")
    shows(page.get_by_role("region", name="Details"))

    # A title, a link, the clipboard, and questions whose answers a guest could choose.
    output = (
        f"\x1b]0;stolen\x07\x1b]8;;javascript:window.hit=1\x1b\\{HOSTILE}\x1b]8;;\x1b\\\u202e"
        "\x1b]52;c;eA==\x07\x1b]52;c;?\x07\x1b[21t\x1bP$qid\x1b\\\x05\x1b[38;2;1;2;3mEND\x1b[c"
    )
    good(server.api.put(f"/v1/sandboxes/{sandbox}/files?path=/tmp/out", content=output.encode()))
    dashboard.press("Terminal")
    expect(page.get_by_text("Connected.")).to_be_visible()
    page.keyboard.insert_text("stty -echo; cat /tmp/out; read -rd c x; printf ' got=%q.' \"$x\"\r")
    shows(page.locator(".terminal .lines"), f"{HOSTILE}END got=$'\\E[?1;2'.")
    assert page.title() == "Sandboxes · airlock"

    # What only a gateway that had been taken over could write.
    server.do(sandbox, "kill")
    wait_until(lambda: not any(airlock.home.glob("live/*")), "its end")
    last = good(server.api.get(f"/v1/sandboxes/{sandbox}/audit?tail=1"))["data"][0]["seq"]
    forged = dict.fromkeys(["host", "method", "path", "secret", "reason"], HOSTILE)
    append(
        folder_of(airlock, sandbox),
        line(last + 1, time=NOW, **forged),
        line(last + 2, "deny", time=NOW, host="*.com", remedy="--allow *.com"),
        line(last + 3, "deny", time=NOW, host="docs.test", remedy="--allow 0.0.0.0/0"),
    )
    dashboard.press("Hosts")
    shows(dashboard.rows("Hosts", "onerror"))
    dashboard.go("traffic")
    shows(dashboard.rows("Records", "allow").filter(has_not_text="deny"), HOSTILE * 2)
    expect(dashboard.rows("Denied hosts")).to_contain_text(["docs.test", OTHER])
    expect(dashboard.rows("Denied hosts")).to_have_count(2)
    dashboard.press("Allow…", dashboard.rows("Denied hosts", "docs.test"))
    dashboard.agree("Allow")
    expect(page.get_by_role("status")).to_contain_text("Allowed docs.test")
    allowed = good(server.api.get(f"/v1/sandboxes/{sandbox}/network-policy"))["egress"]["allow"]
    assert allowed == [{"domain": "docs.test", "ports": [80, 443]}]

    # A slip in the page's own code would be stopped too.
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")
    dashboard.faults.clear()


def test_a_sandboxs_own_pages_never_have_its_origin(e2b, page, open_dashboard):
    server, box = e2b.server, e2b.create()
    (sandbox,) = [item["id"] for item in good(server.api.get("/v1/sandboxes"))["data"]]
    path = f"/v1/sandboxes/{sandbox}"
    script = """
        cd /tmp; echo '<p>guest' >index.html
        setsid python3 -m http.server 8000 >/dev/null 2>&1 &
        until curl -s localhost:8000; do sleep 0.1; done
    """
    server.run(sandbox, "sh", "-c", script)
    session = good(server.api.post(f"{path}/port-sessions", json={"port": 8000}))
    digest = hashlib.sha256(f"/tmp/index.html:read::{box['envdAccessToken']}".encode()).digest()
    signature = quote("v1_" + base64.b64encode(digest).decode().rstrip("="), safe="")
    dashboard = open_dashboard(server)

    def visit(url, headers):
        """In the very tab that holds the key. Returns the origin that the guest's page gets."""
        page.set_extra_http_headers(headers)
        page.goto(url)
        expect(page.locator("p")).to_have_text("guest")
        page.set_extra_http_headers({})
        assert page.evaluate("try { sessionStorage.length } catch { 0 }") == 0
        # Not even with a key of its own.
        headers = {"x-airlock-dashboard": "1", "authorization": f"Bearer {server.key}"}
        call = "([url, headers]) => fetch(url, {headers}).then(() => 'answered', () => 'refused')"
        assert page.evaluate(call, [server.url + path, headers]) == "refused"
        return page.evaluate("origin")

    proxy = f"{server.url}/v1/sessions/{session['id']}/proxy/"
    assert visit(proxy, {"authorization": f"Bearer {session['attach']['token']}"}) == "null"
    site = f"http://8000-{box['sandboxID']}.{box['domain']}"
    assert visit(site, {}) == site != server.url
    file = f"{server.url}/files?path=/tmp/index.html&signature={signature}"
    assert server.client(None).get(file).headers["content-security-policy"] == "sandbox"

    page.set_extra_http_headers({"e2b-sandbox-id": box["sandboxID"], "e2b-sandbox-port": "8000"})
    assert page.goto(f"{server.url}/index.html").status == 403
    dashboard.requests.clear()


def copy_row(server, sandbox, count):
    """Gives the server so many more stopped sandboxes, each with a denial in its log."""
    with contextlib.closing(sqlite3.connect(server.airlock.home / "server.db")) as db, db:
        db.row_factory = sqlite3.Row
        row = dict(db.execute("SELECT * FROM sandboxes WHERE id = ?", [sandbox]).fetchone())
        insert = f"INSERT INTO sandboxes ({','.join(row)}) VALUES ({','.join('?' * len(row))})"
        for n in range(count):
            row |= {"id": f"{sandbox[:4]}00000000{sandbox[12:-4]}{n:04x}", "name": f"worker-{n:04}"}
            db.execute(insert, list(row.values()))
            denial = line(1, "deny", time=NOW, host=f"h{n}.test", remedy=f"--allow h{n}.test")
            append(folder_of(server.airlock, row["id"]), denial)


def test_it_stays_usable_with_over_a_thousand_sandboxes(server, page, open_dashboard):
    first = server.create(name="first")
    server.do(first, "kill")
    busy = server.create(name="busy")
    copy_row(server, first, 1100)
    dashboard = open_dashboard(server)

    def is_small():
        return page.evaluate("document.querySelectorAll('*').length") < 2000

    expect(page.get_by_text("1\u201325 of 1,102")).to_be_visible()
    dashboard.press("Next")
    expect(page.get_by_text("26\u201350 of 1,102")).to_be_visible()
    assert is_small()
    page.get_by_label("Search").fill("worker-0007")
    expect(dashboard.rows("Sandboxes")).to_contain_text(["worker-0007"])
    page.get_by_label("Search").fill("")
    page.get_by_role("button", name="Running").click()
    expect(dashboard.rows("Sandboxes")).to_contain_text(["busy"])

    # A refresh leaves the keyboard's place alone.
    link = page.get_by_role("link", name="busy")
    link.focus()
    expect(dashboard.rows("Sandboxes")).to_contain_text(["%"])
    expect(link).to_be_focused()
    assert {url.split("/")[-2] for url in dashboard.requests if url.endswith("/stats")} == {busy}

    dashboard.go("traffic")
    expect(page.get_by_text("1\u201350 of 1,100")).to_be_visible()
    assert is_small()
    status_of(server, server.api, busy, "http://late.example.com/")
    page.get_by_label("Search").fill("late.example.com/")
    expect(dashboard.rows("Records")).to_contain_text(["busy"])


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_it_stays_usable_with_a_thousand_that_run(stage, server, page, open_dashboard):
    if stage.sanitized:
        pytest.skip("so many sanitized keepers need too much memory")
    sandboxes = [server.create(name=f"worker-{n:04}") for n in range(1000)]
    dashboard = open_dashboard(server)
    expect(page.get_by_role("button", name="Running")).to_contain_text("1,000")
    expect(dashboard.rows("Sandboxes", "%")).to_have_count(25)
    page.get_by_label("Search").fill("worker-0007")
    expect(dashboard.rows("Sandboxes", "%")).to_contain_text(["worker-0007"])

    dashboard.go("traffic")
    expect(page.get_by_text("live", exact=True)).to_be_visible()
    status_of(server, server.api, sandboxes[500], "http://late.example.com/")
    dashboard.press("Allow…", dashboard.rows("Denied hosts", "worker-0500"))
    dashboard.agree("Allow")
    expect(page.get_by_role("status")).to_contain_text("Allowed late.example.com")
