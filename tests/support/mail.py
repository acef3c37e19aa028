"""A mail server that demands TLS and a login, and a sandbox that may use it."""

import asyncio

from aiosmtpd.smtp import SMTP, AuthResult

from support.absence import canaries_in
from support.policies import policy, selector
from support.tcp import background

HOST = "smtp.example.com"
USER = "login@example.com"
BOT, ALICE, EVE = "bot@example.com", "alice@example.com", "eve@example.net"
PORTS = {"starttls": 587, "implicit": 465}

CLIENT = """
    import email.message, smtplib, ssl
    trust = ssl.create_default_context()

    def connect(way):
        if way == "implicit":
            return smtplib.SMTP_SSL(host, port, local_hostname="guest", context=trust)
        client = smtplib.SMTP(host, port, local_hostname="guest")
        if way == "starttls":
            client.starttls(context=trust)
        client.ehlo()
        return client

    def outcome(action, *args):
        try:
            return action(*args)
        except smtplib.SMTPResponseException as error:
            return error.smtp_code, error.smtp_error
        except smtplib.SMTPRecipientsRefused as error:
            return next(iter(error.recipients.values()))
"""


def mail_policy(tls="starttls", **terms):
    login = {"credential_reference_id": "mail", "user": USER, "tls": tls}
    limits = {"senders": [BOT], "recipients": ["*@example.com"]}
    rule = {"rule_id": "mail", "destination": {"exact_host": HOST}, "smtp": login | limits | terms}
    return policy(selector(HOST, ports=[PORTS[tls]]), rules=[rule])


class Listening(SMTP):
    def data_received(self, data):
        self.event_handler.heard += data
        super().data_received(data)


class MailServer:
    """Keeps what it has `heard`, after TLS; the `logins` tried; and the `messages` accepted."""

    address = "127.0.0.1"

    def __init__(self, context, tls, password, mechanism):
        self.password, self.heard, self.logins, self.messages = password, b"", [], []
        self.loop = asyncio.new_event_loop()
        implicit = tls == "implicit"

        def session():
            return Listening(
                self,
                hostname=HOST,
                loop=self.loop,
                tls_context=None if implicit else context,
                require_starttls=not implicit,
                auth_required=True,
                auth_require_tls=not implicit,  # it knows only of TLS that it started
                auth_exclude_mechanism={"PLAIN", "LOGIN", "XOAUTH2"} - {mechanism},
                authenticator=lambda *args: self.judge(*args[-1]),
            )

        listen = self.loop.create_server(
            session, self.address, ssl=context if implicit else None, port=0
        )
        self.server = self.loop.run_until_complete(listen)
        self.port = self.server.sockets[0].getsockname()[1]
        self.thread = background(self.loop.run_forever)

    def judge(self, user, password):
        self.logins.append((user.decode(), password.decode()))
        if self.logins[-1] == (USER, self.password):
            return AuthResult(success=True)
        return AuthResult(success=False, handled=False, message=f"535 not {password.decode()}")

    async def auth_XOAUTH2(self, server, _):
        response = await server.challenge_auth("")
        user, bearer, *end = response.split(b"\1")
        assert end == [b"", b""]
        return self.judge(user.removeprefix(b"user="), bearer.removeprefix(b"auth=Bearer "))

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("unknown@"):
            return f"550 no such user, says {self.password}"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.append((envelope.mail_from, envelope.rcpt_tos, envelope.original_content))
        return f"250 queued for {self.password}"

    def close(self):
        async def end():
            self.server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()


class Mail:
    """`server` is a MailServer, unless the test gives a `script` for a TCP server to follow."""

    def __init__(self, airlock, origins, tls="starttls", mechanism="PLAIN", script=None, name=HOST):
        self.password, self.port = airlock.secret("mail"), PORTS[tls]
        if script:
            origins.tcp(HOST, self.port, script)
        else:
            server = MailServer(origins.ca.server_context(name), tls, self.password, mechanism)
            self.server = origins.add(HOST, self.port, server)
        auth = "xoauth2" if mechanism == "XOAUTH2" else "password"
        self.sandbox = airlock.start(policy=mail_policy(tls, auth=auth))
        self.eval = self.sandbox.eval
        self.eval(CLIENT, host=HOST, port=self.port)

    def send(self, text, sender=BOT, to=(ALICE,)):
        """With the sandbox's `client`: {} if all went well, or else the refusal."""
        return self.eval("outcome(client.sendmail, a, b, c)", a=sender, b=list(to), c=text)

    def say(self, data):
        """On a new connection, all at once. Returns the lines that follow the greeting."""
        sock = self.sandbox.connect(HOST, self.port)
        sock.sendall(data)
        return sock.read_all().decode().splitlines()[1:]

    def check_absence(self):
        assert canaries_in(self.sandbox) == set()
