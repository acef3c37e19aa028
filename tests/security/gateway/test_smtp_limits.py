"""No mail goes that the rule does not allow, and the password goes only over verified TLS."""

import pytest

from support import wait_until
from support.mail import ALICE, BOT, EVE, HOST, mail_policy
from support.policies import policy, selector
from support.tcp import read_until

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS")

ENVELOPE = f"MAIL FROM:<{BOT}>\r\nRCPT TO:<{ALICE}>\r\nDATA\r\n"
HEADER = f"From: {BOT}\r\n\r\n"

ADDRESSES = {
    EVE: "not among the rule's",
    "eve@notexample.com": "not among the rule's",
    "eve@example.com.example.net": "not among the rule's",
    f"@example.net:{ALICE}": "source route",
    "eve%example.net@example.com": "route mail elsewhere",
    "example.net!eve@example.com": "route mail elsewhere",
    f'"{EVE}"@example.com': "a quote",
    f"{EVE}@example.com": "one @",
    "=?utf-8?q?eve=40example.net=3e?=@example.com": "encoded word",
    f"{ALICE}> <{EVE}": "not supported",
    f"{ALICE}> ORCPT=rfc822;<{EVE}": "not supported",
    "": "is empty",
}


def test_the_envelope_is_limited(mail):
    m = mail()
    m.eval("client = connect('plain')")
    for command in ["MAIL FROM", "RCPT TO"]:
        for address, cause in ADDRESSES.items():
            code, text = m.eval("client.docmd(line)", line=f"{command}:<{address}>")
            assert code == 550 and cause in text.decode(), address
        assert m.eval("client.docmd('DATA')")[0] == 503
        assert m.eval("client.docmd(line)", line=f"{command}:<{BOT}>")[0] == 250
    for line in ["VRFY eve", "EXPN eve", "XCLIENT LOGIN=eve", "ETRN eve"]:
        assert m.eval("client.docmd(line)", line=line)[0] == 502
    assert m.server.heard.endswith(f"\r\nMAIL FROM:<{BOT}>\r\nRCPT TO:<{BOT}>\r\n".encode())
    assert m.server.heard.count(b"<") == 2


HEADERS = {
    f"From: {ALICE}": "in the From header, is not among",
    f"fRoM:\r\n {BOT},\r\n\t{EVE}": "in the From header, is not among",
    f"From: {BOT}\r\nSender: {ALICE}": "in the Sender header, is not among",
    f"From: {BOT}\r\nResent-From: {ALICE}": "in the Resent-From header",
    f"From: {BOT}\r\nFrom: {BOT}": "two From headers",
    f"Subject: x\rFrom: {EVE}": "in the From header, is not among",
    f"Subject: x\nFrom: {EVE}": "in the From header, is not among",
    f"From : {EVE}": "must begin with header lines",
    f'From: "{EVE}" <{BOT}>': "no other address in the name",
    f"Disposition-Notification-To: {EVE}": "is not among",
    f'X-SMTPAPI: {{"to": ["{EVE}"]}}': "can add recipients",
    "Subject: " + "x" * 1000: "a line of over 998 bytes",
    "\r\n".join(["X: " + "x" * 900] * 150): "header is over",
}


def test_the_header_is_limited_and_the_connection_goes_on(mail):
    m = mail()
    m.eval("client = connect('starttls')")
    for header, cause in HEADERS.items():
        code, text = m.send(f"{header}\r\n\r\nbody\r\n".encode())
        assert code == 550 and cause in text.decode(), header
    assert b"DATA" not in m.server.heard
    assert m.send(HEADER) == {}
    assert m.server.messages == [(BOT, [ALICE], HEADER.encode())]


def test_no_line_end_smuggles_a_second_message(mail):
    m = mail()
    second = f"MAIL FROM:<{EVE}>\r\nRCPT TO:<{EVE}>\r\nDATA\r\n"
    ends = ["\n.\n", "\n.\r\n", "\r\n.\n", "\r.\r", "\r.\r\n", "\r\n.\r"]
    sent = "".join(f"{ENVELOPE}{HEADER}one{end}{second}.\r\n" for end in ends)
    replies = m.say(f"{sent}QUIT\r\n".encode())
    assert [line[:3] for line in replies] == ["250", "250", "354", "250"] * len(ends) + ["221"]
    text = f"{HEADER}one\r\n.\r\n{second}".encode()
    assert m.server.messages == [(BOT, [ALICE], text)] * len(ends)


def test_what_cannot_be_followed_ends_the_connection(mail):
    m = mail()
    whole = f"{ENVELOPE}{HEADER}.\r\nQUIT\r\n"
    for start, cause in {
        "STARTTLS\r\n": "more came after STARTTLS",
        f"BDAT {len(whole)} LAST\r\n": "BDAT is not supported",
        "NOOP\n": "bare CR or LF",
        "NOOP\rNOOP\r\n": "bare CR or LF",
        "NOOP " + "x" * 20000: "too long",
        f"{ENVELOPE}{HEADER}x\r\n\0.\r\n": "a NUL byte",
        f"{ENVELOPE}{HEADER}{'x' * 1000}.\r\n": "a line of over 998 bytes",
    }.items():
        last = m.say(f"{start}{whole}".encode())[-1]
        assert last.startswith("554 5.7.1 airlock: ") and cause in last
    assert "a bare CR or LF" in m.say(b"GET / HTTP/1.1\r\n\n")[-1]
    assert m.server.messages == []
    assert b"GET /" not in m.server.heard


def greeting(m, way="starttls"):
    code, text = m.eval("outcome(lambda: connect(way).noop())", way=way)
    return f"{code} {text.decode()}"


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_a_server_of_another_name_gets_no_password(mail, tls):
    m = mail(tls, name="other.example.com")
    assert "its certificate does not verify" in greeting(m, tls)
    assert b"AUTH" not in m.server.heard


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        (["250-a\r\n250 AUTH PLAIN"], "does not offer STARTTLS"),
        (["250-a\r\n250-AUTH PLAIN\r\n250 STARTTLS", "454 no"], "refused STARTTLS, with code 454"),
        (["250-a\r\n250 STARTTLS", "220 go\r\n250-a\r\n250 AUTH PLAIN"], "more after STARTTLS"),
    ],
)
def test_tls_cannot_be_stripped(mail, replies, cause):
    afterwards = []

    def script(sock):
        sock.sendall(b"220 hello\r\n")
        for reply in replies:
            read_until(sock, b"\r\n")
            sock.sendall(f"{reply}\r\n".encode())
        try:
            afterwards.append(read_until(sock, b"\r\n"))
        except ConnectionResetError:
            afterwards.append(b"")

    assert cause in greeting(mail(script=script))
    assert wait_until(lambda: afterwards) == [b""]


def test_a_wrong_or_missing_password_is_explained(mail, airlock):
    m = mail()
    wrong = airlock.secret("mail")
    assert greeting(m).endswith("the server refused the rule's user and secret, with code 535")
    assert m.server.logins[-1][1] == wrong
    airlock.cli("secret", "rm", "mail", check=True)
    assert greeting(m).startswith("554 5.7.1 airlock: the secret mail is not set")


def test_a_message_under_way_is_judged_again_after_each_change(mail, airlock):
    m = mail()
    other = "other@example.com"

    def set_policy(document):
        airlock.cli("policy", "set", "latest", airlock.policy_file(document), check=True)

    def finish_after(change):
        airlock.secret("mail", m.password, "--host", HOST)
        set_policy(mail_policy(senders=[BOT, other]))
        m.server.heard = b""
        sock = m.sandbox.connect(HOST, m.port)
        sock.sendall(f"{ENVELOPE}From: {other}\r\n\r\nhalf\r\n".encode())
        wait_until(lambda: b"half" in m.server.heard)
        change()
        sock.sendall(b".\r\nQUIT\r\n")
        return sock.read_all().decode().splitlines()[4]

    for change in [
        lambda: airlock.cli("secret", "rm", "mail", check=True),
        lambda: airlock.secret("mail", m.password, "--host", "other.example.com"),
        lambda: set_policy(policy(selector(HOST, ports=[m.port]))),
        lambda: set_policy(mail_policy(senders=[BOT])),
        lambda: set_policy(mail_policy(senders=[other])),
        lambda: set_policy(mail_policy(senders=[BOT, other], recipients=[EVE])),
        lambda: set_policy(mail_policy(senders=[BOT, other], user="another")),
    ]:
        assert finish_after(change).startswith("554 5.7.1 airlock: ")
    assert m.server.messages == []
    assert finish_after(lambda: airlock.secret("mail")).startswith("250 queued")
    assert finish_after(lambda: set_policy(mail_policy(senders=["*"]))).startswith("250 queued")
