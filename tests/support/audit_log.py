"""Audit logs that a test writes itself, for what reads them."""

import json

TIME = "2026-03-01T12:00:00.000Z"
# As they must come in a line.
FIELDS = ["host", "port", "method", "path", "secret", "status", "reason", "remedy"]
FIELDS += ["bytes_sent", "bytes_received"]


def line(seq, verdict="allow", kind="http", time=TIME, **fields):
    record = {"v": 1, "seq": seq, "time": time, "kind": kind, "verdict": verdict}
    record |= {name: fields.pop(name) for name in FIELDS if name in fields}
    assert not fields
    return json.dumps(record, separators=(",", ":")) + "\n"


def append(folder, *lines):
    with (folder / "audit.jsonl").open("a") as file:
        file.write("".join(lines))


def folder_of(airlock, sandbox):
    """Of a server's sandbox that has ended, or that never ran."""
    folder = airlock.home / "ended" / sandbox.replace("-", "")[-16:]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


API = {"host": "api.example.com", "port": 443}
EVIL = {"host": "evil.test", "reason": "no rule allows this host", "remedy": "--allow evil.test"}
LATER = "2026-03-02T08:00:00.250Z"
SAMPLE = [
    line(1, kind="sandbox", reason="it runs"),
    line(2, kind="dns", host="api.example.com"),
    line(3, kind="dial", **API),
    line(4, **API, method="GET", path="/v1/a", secret="pay", status=200, bytes_received=2048),
    line(5, **API, method="POST", path="/v2", secret="pay,other", status=502, bytes_sent=10),
    line(6, "deny", "dns", **EVIL),
    line(7, "deny", **EVIL, port=443, method="POST", path="/v1/b", status=403, time=LATER),
    line(8, "error", "tls", host="example.com", port=443, reason="refused", time=LATER),
    line(9, "deny", "dns", host="x.notexample.com", time=LATER),
]
# Terms, and the numbers of the records of SAMPLE that pass.
FILTERS = [
    ({"verdict": "deny"}, [6, 7, 9]),
    ({"verdict": "deny,error", "kind": "http,tls"}, [7, 8]),
    ({"host": "*.Example.com"}, [2, 3, 4, 5]),
    ({"host": "example.com,evil.test"}, [6, 7, 8]),
    ({"method": "post"}, [5, 7]),
    ({"path": "/v1/"}, [4, 7]),
    ({"status": "403,5xx"}, [5, 7]),
    ({"secret": "other"}, [5]),
    ({"secret": "pa"}, []),
    ({"since": "2026-03-02"}, [7, 8, 9]),
    ({"since": LATER}, [7, 8, 9]),
    ({"since": "2026-03-02T08:00:00.251Z"}, []),
]
BAD_TERMS = [
    ("verdict", "denied", "allow, deny, error"),
    ("kind", "web", "dns, tcp"),
    ("host", "example.com:443", "no port"),
    ("host", "https://example.com", "a name"),
    ("status", "4x", "5xx"),
    ("path", "v1", "from its /"),
    ("since", "yesterday", "10m"),
    ("since", "2026-13-01", "10m"),
    ("method", "", "1 to 1024"),
]


def sums(allowed=0, denied=0, failed=0, sent=0, received=0):
    counts = {"allowed": allowed, "denied": denied, "failed": failed}
    return counts | {"bytes_sent": sent, "bytes_received": received}


SUMMARY = {
    "records": 9,
    "lost": 0,
    "total": sums(2, 2, 1, 10, 2048),
    "hosts": [
        {"host": "api.example.com", "secrets": ["pay", "other"]} | sums(2, 0, 0, 10, 2048),
        {"host": "evil.test", "secrets": []} | sums(denied=1),
        {"host": "example.com", "secrets": []} | sums(failed=1),
        {"host": "x.notexample.com", "secrets": []} | sums(denied=1),
    ],
    "other_hosts": sums(),
}
