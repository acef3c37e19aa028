"""What the end-to-end and security tests share."""

import os
import secrets
import time

# How many times slower than usual this machine is, as an emulated one may be.
SLOW = int(os.environ.get("AIRLOCK_TEST_SLOW") or 1)
# How long anything may take before a test gives up. Never a measure of speed.
PATIENCE = 60 * SLOW


def canary():
    """A stand-in for a secret, which appears nowhere by chance."""
    return "canary-" + secrets.token_hex(16)


def wait_until(condition, what="the condition"):
    """Returns condition() once it is true. For what offers no event to wait on."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value
