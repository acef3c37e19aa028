"""Mail from real clients, which have no password, through a server that demands one."""

import hashlib
import json

import pytest

from support.mail import ALICE, BOT, EVE, HOST, USER
from support.policies import policy

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS")

TEXT = f"From: Bot <{BOT}>\r\nSubject: hello\r\n\r\n.a dot\r\n.\r\nend\r\n"


@pytest.mark.parametrize(
    ("tls", "mechanism", "way"),
    [
        ("starttls", "PLAIN", "starttls"),
        ("starttls", "LOGIN", "plain"),
        ("starttls", "XOAUTH2", "starttls"),
        ("implicit", "PLAIN", "implicit"),
        ("implicit", "LOGIN", "plain"),
    ],
)
def test_smtplib_sends_with_any_password(mail, tls, mechanism, way):
    m = mail(tls, mechanism)
    assert m.eval("client = connect(way); client.login('anyone', 'anything')", way=way)[0] == 235
    assert m.send(TEXT) == m.send(TEXT, to=[ALICE, "Bob@EXAMPLE.com"]) == {}
    assert m.eval("client.noop()[0], client.rset()[0], client.quit()[0]") == (250, 250, 221)
    assert m.server.logins == [(USER, m.password)]
    assert m.server.messages == [
        (BOT, [ALICE], TEXT.encode()),
        (BOT, [ALICE, "Bob@EXAMPLE.com"], TEXT.encode()),
    ]
    assert b"guest" not in m.server.heard


@pytest.mark.parametrize(("tls", "scheme"), [("starttls", "smtp"), ("implicit", "smtps")])
def test_curl_sends_a_file_with_unix_line_ends(mail, tls, scheme):
    m = mail(tls)
    done = m.sandbox.sh(f"""
        printf 'Subject: hi\\n\\none\\n.\\n.two\\r\\n' > /tmp/message
        curl -sSv --ssl-reqd {scheme}://{HOST}:{m.port} -u a:b --login-options AUTH=LOGIN \\
            --mail-from {BOT} --mail-rcpt {ALICE} -T /tmp/message
    """)
    assert done.returncode == 0, done.stderr
    text = f"From: {BOT}\r\nSubject: hi\r\n\r\none\r\n.\r\n.two\r\n"
    assert m.server.messages == [(BOT, [ALICE], text.encode())]


def test_a_large_attachment_arrives_whole(mail):
    m = mail()
    source = """
        import email.policy, hashlib, random
        message = email.message.EmailMessage(email.policy.SMTP)
        message["From"], message["To"] = f'"B\u00f6t, the" <{bot}>', alice
        message.add_attachment(random.randbytes(4 << 20), "application", "octet-stream")
        connect("starttls").sendmail(bot, alice, message.as_bytes())
        hashlib.sha256(message.as_bytes()).hexdigest()
    """
    digest = m.eval(source, bot=BOT, alice=ALICE)
    assert [hashlib.sha256(text).hexdigest() for *_, text in m.server.messages] == [digest]


def test_the_log_has_each_sender_and_recipient(mail, airlock):
    m = mail()
    m.eval("client = connect('starttls')")
    refused = m.send(TEXT, to=[ALICE, EVE, "unknown@example.com"])
    assert refused == {
        EVE: (550, f"5.7.1 airlock: {EVE} is not among the rule's recipients".encode()),
        "unknown@example.com": (550, b"no such user, says " + b"*" * len(m.password)),
    }
    assert m.server.messages == [(BOT, [ALICE], TEXT.encode())]
    m.eval("client.quit()")
    m.check_absence()
    m.sandbox.stop()
    *steps, whole = records = airlock.audit(kind="smtp")
    assert [(r["method"], r["path"], r["verdict"], r["status"]) for r in steps] == [
        ("MAIL", f"<{BOT}>", "allow", 250),
        ("RCPT", f"<{ALICE}>", "allow", 250),
        ("RCPT", f"<{EVE}>", "deny", 550),
        ("RCPT", "<unknown@example.com>", "allow", 550),
        ("DATA", f"<{BOT}>", "allow", 250),
    ]
    assert {(r["credential_rule"], r["secret"]) for r in records} == {("mail", "mail")}
    assert whole["scrubbed"] == 2
    assert m.password not in json.dumps(records)
    assert f"{EVE} is not among the rule's recipients" in m.sandbox.stderr


def test_a_client_that_awaits_a_greeting_over_tls_is_not_left_waiting(airlock):
    denying = policy("other.example.com")
    done = airlock.python(f"import smtplib; smtplib.SMTP_SSL({HOST!r}, timeout=20)", policy=denying)
    assert "(554, b'5.7.1 airlock: no rule allows this host" in done.stderr
    done = airlock.python(
        f"import imaplib; imaplib.IMAP4_SSL({HOST!r}, timeout=20)", policy=denying
    )
    assert "timed out" not in done.stderr and f"--allow {HOST}:993" in done.stderr
    code = f"import smtplib; smtplib.SMTP_SSL({HOST!r}, timeout=20)"
    done = airlock.python(code, "--allow", f"{HOST}:465")
    assert "(554, b'5.7.1 airlock: this port has no mail rule" in done.stderr


def test_a_port_that_is_not_allowed_says_so_in_smtp(airlock):
    code = f"import smtplib; smtplib.SMTP({HOST!r}, 587)"
    done = airlock.python(code, policy=policy("other.example.com"))
    assert "(554, b'5.7.1 airlock: no rule allows this host" in done.stderr
