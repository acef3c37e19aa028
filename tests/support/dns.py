"""The only resolver that airlock is ever given."""

import socket
import threading

from dnslib import AAAA, QTYPE, RCODE, RR, A, DNSRecord

from support.tcp import background


class Resolver:
    """
    `names` maps a name to its addresses; `queries` lists each (name, type) asked. While
    `answering` is clear, they wait.
    """

    def __init__(self):
        self.names, self.queries = {}, []
        self.answering = threading.Event()
        self.answering.set()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._socket.getsockname())
        self._thread = background(self._serve)

    def _answer(self, query):
        name, kind = str(query.q.qname).rstrip(".").lower(), QTYPE[query.q.qtype]
        self.queries.append((name, kind))
        reply = query.reply()
        if name not in self.names:
            reply.header.rcode = RCODE.NXDOMAIN
        for address in self.names.get(name, []):
            family, record = ("AAAA", AAAA) if ":" in address else ("A", A)
            if family == kind:
                reply.add_answer(RR(query.q.qname, query.q.qtype, rdata=record(address), ttl=0))
        return reply

    def _serve(self):
        while (received := self._socket.recvfrom(4096))[0]:
            packet, client = received
            self.answering.wait()
            self._socket.sendto(self._answer(DNSRecord.parse(packet)).pack(), client)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()
