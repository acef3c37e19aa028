"""Real clients in a sandbox use a real PostgreSQL, whose password never enters."""

import socket
import ssl
from pathlib import Path

import pytest

from security import canary_search
from support import canary, wait_until
from support import postgres as pg
from support.policies import policy
from support.postgres import HOST, logging_in

WHO = "SELECT current_user, current_database(), ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def cluster(stage, ca):
    server = pg.Cluster(stage.folder / "postgres", ca)
    try:
        server.populate()
        server.sql(
            f"CREATE TABLE leak AS SELECT '{server.password}' AS word; GRANT ALL ON leak TO app"
        )
        yield server
    finally:
        server.close()


@pytest.fixture
def start(airlock, origins, cluster):
    """Call it for a sandbox whose rule logs in to the cluster."""
    airlock.secret("db", cluster.password)
    origins.route(HOST, 5432, cluster.port)
    return lambda *options, **terms: airlock.start(*options, policy=logging_in(**terms))


def psql(sandbox, command=WHO, connection=""):
    return sandbox.run(pg.program("psql"), "-XAt", "-c", command, "-d", connection)


def connect(sandbox, *parameters):
    """A session that sends whatever it is told, and the messages that began it."""
    sock = sandbox.connect(HOST, 5432)
    sock.sendall(pg.startup("user", "app", *parameters))
    return sock, pg.read_until_ready(sock)


def canaries_in(sandbox):
    sandbox.eval(Path(canary_search.__file__).read_text())
    return sandbox.eval("in_every_process(in_memory) | in_files('/')")


def sleepers(cluster):
    return cluster.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")


def test_psql_needs_no_password_whatever_its_sslmode(airlock, start, cluster):
    decoy = canary()
    sandbox = start("--env", f"DECOY={decoy}")
    modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
    for mode in modes:
        done = psql(sandbox, connection=f"sslmode={mode} password=anything")
        assert (done.stdout, done.stderr) == ("app|app|t\n", "")
    sandbox.sh(f'{pg.program("psql")} "$DATABASE_URL" -XAtc "TABLE leak" >~/out; env >~/env')
    assert sandbox.sh("cat ~/out").stdout == "*" * len(cluster.password) + "\n"
    assert canaries_in(sandbox) == {decoy}
    assert sandbox.stop() == 0
    records = airlock.audit(kind="postgres", verdict="allow", secret="db", credential_rule="main")
    assert [record.get("scrubbed") for record in records] == [None] * len(modes) + [1]
    assert {(r["host"], r["port"], r["path"]) for r in records} == {(HOST, 5432, "/app")}
    assert all(record["bytes_sent"] and record["bytes_received"] for record in records)


def test_psycopg_queries_copies_listens_and_never_sees_the_password(start, cluster):
    decoy, mask = canary(), "*" * len(cluster.password)
    sandbox = start("--env", f"DECOY={decoy}")
    sandbox.eval("""
        import os, psycopg
        db = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
        one = lambda *query, **how: db.execute(*query, **how).fetchone()
    """)
    assert sandbox.eval("one('SELECT %s + 1, NULL, %s', [41, ''], prepare=True)") == (42, None, "")
    assert sandbox.eval("one('SELECT pg_backend_pid()') == (db.info.backend_pid,)")
    row = "one('SELECT 1, word, NULL, word || word FROM leak', binary=binary)"
    for binary in False, True:
        assert sandbox.eval(row, binary=binary) == (1, mask, None, mask * 2)
    # It falls across every boundary between records and reads.
    many = "one(\"SELECT repeat(word || '.', 50000) FROM leak\")[0] == (mask + '.') * 50000"
    assert sandbox.eval(many, mask=mask)
    source = """
        with db.cursor().copy("COPY leak TO STDOUT") as copy:
            texts = [b"".join(copy).decode()]
        try:
            db.execute("SELECT word::int FROM leak")
        except psycopg.DataError as error:
            texts.append(str(error))
        db.add_notify_handler(lambda note: texts.append(note.payload))
        db.execute("LISTEN news; SELECT pg_notify('news', word) FROM leak")
        texts
    """
    assert [mask in text for text in sandbox.eval(source)] == [True] * 3
    # Newer clients may skip the request for TLS, and ask for a later protocol.
    newer = "sslmode=verify-full sslnegotiation=direct max_protocol_version=latest"
    assert sandbox.eval("psycopg.connect(a).execute('SELECT 1').fetchone()", a=newer) == (1,)
    assert canaries_in(sandbox) == {decoy}


def test_copy_moves_more_than_any_buffer_holds_to_a_slow_reader(start):
    client = f"{pg.program('psql')} -Xq -d sslmode=require"
    script = f"""
        seq -f %01000g 24000 >~/rows
        {client} -c 'CREATE TEMP TABLE t (v text)' -c 'COPY t FROM STDIN' -c 'COPY t TO STDOUT' \
            <~/rows | (head -c 1000000; sleep 0.5; cat) | cmp - ~/rows
    """
    done = start().sh(script)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_columns_length_is_never_masked(airlock, start, cluster):
    """Its last byte is the password's first, and the column starts with the rest."""
    length = ord(cluster.password[0])
    done = psql(start(), f"SELECT rpad(substr(word, 2), {length}), 'next' FROM leak")
    assert done.stdout == cluster.password[1:].ljust(length) + "|next\n"


def test_the_rule_says_who_and_where(start):
    sandbox = start()
    done = psql(sandbox, connection="user=admin dbname=other")
    assert done.stdout == "app|app|t\n"
    assert "NOTICE:  airlock: the rule logs in as app to the database app" in done.stderr
    settings = r"application_name=mine options='-c search_path=a,\\ b --statement-timeout=7s'"
    show = (
        "SELECT current_setting(unnest('{application_name,search_path,statement_timeout}'::text[]))"
    )
    assert psql(sandbox, show, settings).stdout == "mine\na, b\n7s\n"
    for connection, complaint in [
        ("replication=database", "replication cannot be set"),
        ("replication=true sslmode=require", "replication cannot be set"),
        ("options=-crole=boss", "role cannot be set"),
        ("options=--database=other", "database cannot be set"),
        ("options=endpoint=elsewhere", "options may hold only"),
    ]:
        done = psql(sandbox, connection=connection)
        assert done.returncode == 2 and f"FATAL:  airlock: {complaint}" in done.stderr
    assert b"user is given twice" in connect(sandbox, "user", "admin")[1][b"E"]


def test_what_is_sent_ahead_waits_for_the_login_or_is_refused(start):
    sandbox = start()
    sock = sandbox.connect(HOST, 5432)
    sock.sendall(pg.GSS_REQUEST)
    assert sock.recv(1) == b"N"
    sock.sendall(pg.startup("user", "app") + pg.message(b"Q", b"SELECT 'early'\0"))
    assert b"E" not in pg.read_until_ready(sock)
    assert pg.read_until_ready(sock)[b"D"].endswith(b"early")
    for opening, complaint in [
        (pg.TLS_REQUEST + pg.startup("user", "app"), b"out of turn"),
        (f"GET / HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode(), b"only PostgreSQL's protocol"),
    ]:
        sock = sandbox.connect(HOST, 5432)
        sock.sendall(opening)
        assert complaint in pg.read_until_ready(sock)[b"E"]
    sock = sandbox.connect(HOST, 5432).start_tls("other.example.com", verify=False)
    assert b"SNI names another" in pg.read_until_ready(sock)[b"E"]


@pytest.mark.parametrize("how", ["cancel", "cancel_safe"])
def test_a_client_cancels_its_query(airlock, start, cluster, how):
    sandbox = start()
    sandbox.eval("""
        import psycopg
        db = psycopg.connect("sslmode=require")
        db.pgconn.send_query(b"SELECT pg_sleep(600)")
    """)
    wait_until(lambda: sleepers(cluster) == "1", "the query to start")
    sandbox.eval(f"db.{how}()")
    assert b"due to user request" in sandbox.eval("db.pgconn.get_result().error_message")
    sandbox.stop()
    assert len(airlock.audit(kind="postgres", method="CANCEL", verdict="allow")) == 1


def test_only_the_sandboxs_own_key_cancels(airlock, start, cluster):
    def ask(sandbox, key):
        sock = sandbox.connect(HOST, 5432)
        sock.sendall(pg.cancel(key))
        assert sock.read_all() == b""

    mine, theirs = start(), start()
    with socket.create_connection(("127.0.0.1", cluster.port)) as outsider:
        outsider.sendall(pg.startup("user", "by_trust", "database", "app"))
        real_key = pg.read_until_ready(outsider)[b"K"]
        session, began = connect(mine)
        for sock in outsider, session:
            sock.sendall(pg.message(b"Q", b"SELECT pg_sleep(600)\0"))
        wait_until(lambda: sleepers(cluster) == "2", "the queries to start")
        ask(mine, real_key)
        ask(mine, began[b"K"][:4] + bytes(4))
        ask(theirs, began[b"K"])
        with socket.create_connection(("127.0.0.1", cluster.port)) as direct:
            direct.sendall(pg.cancel(began[b"K"]))
            assert direct.recv(1) == b""
        assert sleepers(cluster) == "2"
        ask(mine, began[b"K"])
        assert b"57014" in pg.read_until_ready(session)[b"E"]
        cluster.sql(f"SELECT pg_terminate_backend({int.from_bytes(real_key[:4])}, 60000)")


def test_a_session_outlives_a_new_value_but_not_its_secret(airlock, start, cluster):
    sandbox = start()
    sock, _ = connect(sandbox)
    airlock.secret("db", "not the password")
    sock.sendall(pg.message(b"Q", b"SELECT 1\0"))
    assert b"D" in pg.read_until_ready(sock)
    assert 'password authentication failed for user "app"' in psql(sandbox).stderr
    airlock.cli("secret", "rm", "db", check=True)
    assert b"the secret db is not set" in pg.read_until_ready(sock)[b"E"]
    assert (
        "FATAL:  airlock: the secret db is not set"
        in psql(sandbox, connection="sslmode=require").stderr
    )

    airlock.secret("db", cluster.password)
    sock, began = connect(sandbox)
    assert b"Z" in began
    airlock.secret("db", cluster.password, "--host", "elsewhere.example.com")
    assert b"may not be sent to this host" in pg.read_until_ready(sock)[b"E"]
    sandbox.stop()
    (failure,) = airlock.audit(kind="postgres", verdict="error")
    assert "28P01" in failure["reason"] and "airlock secret set db" in failure["remedy"]


def test_a_session_ends_with_its_rule(airlock, start, cluster):
    sandbox = start()
    airlock.secret("twin", cluster.password)

    def change(document):
        airlock.cli("policy", "set", "latest", airlock.policy_file(document), check=True)

    for document, complaint in [
        (logging_in(database="other"), b"the credential rule has changed"),
        (logging_in(secret="twin"), b"the credential rule has changed"),
        (policy({"domain": HOST, "ports": [5432]}), b"no credential rule logs in"),
        (policy("example.com"), f"--allow {HOST}:5432".encode()),
    ]:
        change(logging_in())
        sock, _ = connect(sandbox)
        change(logging_in(url_env="HARMLESS"))
        sock.sendall(pg.message(b"Q", b"SELECT 1\0"))
        assert b"D" in pg.read_until_ready(sock)
        change(document)
        assert complaint in pg.read_until_ready(sock)[b"E"]
    for mode in "disable", "require":
        assert f"HINT:  --allow {HOST}:5432" in psql(sandbox, connection=f"sslmode={mode}").stderr


@pytest.mark.parametrize(
    ("user", "asked"),
    [
        ("by_password", "the password itself"),
        ("by_md5", "an MD5 hash"),
        ("by_trust", "no password"),
    ],
)
def test_nothing_weaker_than_scram_is_used(start, user, asked):
    assert f"FATAL:  airlock: the server asks for {asked}" in psql(start(user=user)).stderr


@pytest.mark.parametrize(("tls", "encrypted"), [("none", "f"), ("unverified", "t")])
def test_only_the_operator_waives_verified_tls(airlock, start, tls, encrypted):
    del airlock.options[:2]  # --upstream-ca
    assert "--upstream-ca" in psql(start("--waive-tls", HOST)).stderr
    assert (
        f"HINT:  --waive-tls {HOST}:5432" in psql(start("--waive-tls", f"{HOST}:1", tls=tls)).stderr
    )
    assert psql(start("--waive-tls", HOST, tls=tls)).stdout == f"app|app|{encrypted}\n"


@pytest.mark.parametrize(
    ("hides_offer", "complaint"),
    [(False, "channel binding check failed"), (True, "channel binding negotiation error")],
)
def test_the_login_is_bound_to_the_servers_own_certificate(
    airlock, origins, ca, cluster, hides_offer, complaint
):
    """A relay with another valid certificate for the name cannot borrow the login."""
    context = ca.server_context(HOST)

    def relay(near):
        near.recv(8)
        near.sendall(b"S")
        near = context.wrap_socket(near, True)
        far = socket.create_connection(("127.0.0.1", cluster.port))
        far.sendall(pg.TLS_REQUEST)
        far.recv(1)
        far = ssl.create_default_context(cafile=ca.path).wrap_socket(far, server_hostname=HOST)
        with near, far:
            while request := near.recv(65536):
                far.sendall(request)
                kind, body = pg.read_message(far)
                if hides_offer:
                    body = body.replace(b"SCRAM-SHA-256-PLUS\0", b"")
                near.sendall(pg.message(kind, body))

    airlock.secret("db", cluster.password)
    origins.tcp(HOST, 5432, relay)
    assert complaint in airlock.run(pg.program("psql"), policy=logging_in()).stderr


def test_a_url_is_enough(airlock, origins, cluster):
    origins.route(HOST, 5432, cluster.port)
    url = f"postgres://app:{cluster.password}@{HOST}/app?sslmode=require&channel_binding=require\n"
    added = airlock.cli("postgres", "add", "db", input=url, check=True)
    assert "airlock run --with db -- psql" in added.stdout and not added.stderr
    assert HOST in airlock.cli("secret", "list").stdout
    local = f"postgresql://app:{cluster.password}@127.0.0.1:{cluster.port}/other?sslmode=disable"
    assert (
        "not encrypted" in airlock.cli("postgres", "add", "my-dev", input=local, check=True).stderr
    )
    airlock.cli("postgres", "add", "named", "--tls=verify", "--host", HOST, input=local, check=True)
    assert canary_search.in_files(airlock.home) == set()

    sandbox = airlock.start("--with", "db", "--with", "my-dev", "--with", "named")
    script = f'{pg.program("psql")} -XAtc "{WHO}" '
    for target, answer in [
        ("", "app|app|t"),
        ("$DATABASE_URL", "app|app|t"),
        ("$MY_DEV_DATABASE_URL", "app|other|f"),
        ("$NAMED_DATABASE_URL", "app|other|t"),
    ]:
        done = sandbox.sh(script + target)
        assert (done.stdout, done.stderr) == (answer + "\n", "")
    sock, _ = connect(sandbox)
    airlock.cli("postgres", "rm", "db", check=True)
    assert b"is not set" in pg.read_until_ready(sock)[b"E"]
    assert 'unknown preset "db"' in airlock.sh("true", "--with", "db").stderr


def test_adding_replaces_a_database_but_no_other_secret(airlock):
    url = f"postgres://app:{canary()}@{HOST}/app"
    airlock.secret("prod", canary())
    before = airlock.cli("secret", "list").stdout
    done = airlock.cli("postgres", "add", "prod", input=url)
    assert done.returncode == 1 and "another secret is called prod" in done.stderr
    assert airlock.cli("secret", "list").stdout == before
    airlock.cli("postgres", "add", "db", input=url, check=True)
    airlock.cli("postgres", "add", "db", input=url.replace(HOST, "moved.example"), check=True)


def test_a_password_may_have_any_character(airlock, cluster):
    cluster.sql("""CREATE ROLE "a b@c" LOGIN PASSWORD 'p@ss:/ ,=%wörd'""")
    url = f"postgresql://a%20b%40c:p@ss:%2F%20,=%25wörd@localhost:{cluster.port}/app"
    airlock.cli("postgres", "add", "db", "--tls", "unverified", input=url, check=True)
    done = airlock.sh(f'{pg.program("psql")} $DATABASE_URL -XAtc "{WHO}"', "--with", "db")
    assert (done.stdout, done.stderr) == ("a b@c|app|t\n", "")
