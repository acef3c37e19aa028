"""examples/saas, run as its README says."""

import socket
import sys
from pathlib import Path

import httpx
import pytest

from support import PATIENCE, canary, wait_until

EXAMPLE = Path(__file__).parents[3] / "examples/saas"
BALANCE = 'output = host_request({"action": "get_balance", "customer": args["customer"]})'
# Prints all that the sandbox can read of what is its own: files, environments, its memory.
SEARCH = """
import os, re, sys
files = "cat /proc/*/environ /proc/*/cmdline 2>&-; grep -arhs '' /etc /home /tmp /run"
found = [os.popen(files).buffer.read()]
with open("/proc/self/mem", "rb") as memory:
    for start, end in re.findall(r"(?m)^(\\w+)-(\\w+) rw", open("/proc/self/maps").read()):
        try:
            found.append(os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16)))
        except OSError:
            pass
print(*{match.decode() for data in found for match in re.findall(rb"canary-[0-9a-f]{32}", data)})
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def is_open(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def backend(airlock, server):
    ports = {"payments.py": free_port(), "backend.py": free_port()}
    url = f"http://127.0.0.1:{ports['backend.py']}"
    terms = ["--action", "get_balance", "--webhook-url", f"{url}/airlock"]
    env = {
        "PAYMENTS_URL": f"http://127.0.0.1:{ports['payments.py']}",
        "PAYMENTS_KEY": canary(),
        "AIRLOCK_URL": server.url,
        "AIRLOCK_API_KEY": airlock.cli("key", "create", "saas", *terms, check=True).stdout.strip(),
        "WEBHOOK_SECRET": airlock.cli("key", "webhook-secret", "saas", check=True).stdout.strip(),
    }
    for program, port in ports.items():
        airlock.spawn([sys.executable, EXAMPLE / program, str(port)], env)
    wait_until(lambda: all(map(is_open, ports.values())), "the example to listen")
    with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
        yield client


def test_the_task_returns_the_balance_and_the_key_never_enters_its_sandbox(backend):
    decoy = canary()
    result = backend.post("/run/cus_1", content=f"{BALANCE} # {decoy}\n{SEARCH}").json()
    assert result["output"] == {"balance": 4200, "currency": "usd"}, result
    assert result["stdout"].split() == [decoy]


def test_code_cannot_ask_about_another_customer(backend):
    result = backend.post("/run/cus_1", content=f"args['customer'] = 'cus_2'\n{BALANCE}").json()
    assert result["exit_code"] == 1
    assert "HostRequestError: that is another customer" in result["stderr"]


def test_the_backend_refuses_an_unsigned_action(backend):
    about = {"customer": "cus_1"}
    event = {"action": "get_balance", "metadata": about, "data": about}
    assert backend.post("/airlock", json=event).status_code == 401
