"""Stands in for a payment provider: an API on loopback that wants its key.

usage: PAYMENTS_KEY=... payments.py PORT
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CUSTOMERS = {
    "/v1/customers/cus_1": {"balance": 4200, "currency": "usd", "card": "4242424242424242"},
    "/v1/customers/cus_2": {"balance": -150, "currency": "eur", "card": "5555555555554444"},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] != f"Bearer {os.environ['PAYMENTS_KEY']}":
            self.send_error(401)
        elif self.path not in CUSTOMERS:
            self.send_error(404)
        else:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(CUSTOMERS[self.path]).encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
