"""An HTTPS API on loopback that wants a bearer token."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOST = "api.example.com"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Api"

    def do_GET(self) -> None:
        authorization = self.headers.get("authorization")
        if authorization != f"Bearer {self.server.token}":
            self.reply(401, {"error": "a token is required"})
        elif self.path == "/echo":
            self.reply(200, {"you_sent": authorization})
        else:
            self.reply(200, {"login": "demo", "authenticated": True})

    def reply(self, status: int, document: object) -> None:
        body = json.dumps(document).encode() + b"\n"
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Api(ThreadingHTTPServer):
    """Serves from a thread of its own, under a self-signed certificate that it writes."""

    def __init__(self, token: str, certificate: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.token = token
        key = certificate.with_suffix(".key")
        request = f"""
            openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256
            -subj /CN={HOST} -addext subjectAltName=DNS:{HOST}
        """.split()
        subprocess.run(
            [*request, "-out", certificate, "-keyout", key], check=True, capture_output=True
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def route(self) -> str:
        """For --connect-to, which curl and airlock read alike."""
        return f"{HOST}:443:127.0.0.1:{self.server_port}"
