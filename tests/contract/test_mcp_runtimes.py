"""airlock mcp's checkpoints, in every runtime."""

import os

import pytest

from support import SLOW, runtimes
from support.mcp_client import connect

pytestmark = pytest.mark.timeout(600 * SLOW)


def test_a_rollback_brings_back_what_the_runtime_saves(
    request, stage, resolver, runtime, python_root
):
    with runtimes.lab(stage, os.geteuid(), resolver) as lab:
        lab.use(runtime, python_root, lambda: request.getfixturevalue("prepared_kernel"))
        with connect(lab) as agent:
            agent.texts("write_file", path="note", content="before")
            pid = int(agent.sh("sleep 3600 >/dev/null 2>&1 & echo $!"))
            with_processes = "files and processes" in agent.texts("checkpoint")[0]
            assert with_processes == (runtime != "namespace")
            agent.sh(f"kill {pid}; rm note")
            agent.texts("rollback")
            assert agent.texts("read_file", path="note") == ["before"]
            command = agent.run(f"cat /proc/{pid}/cmdline")["stdout"]
            assert (command == "sleep\x003600\0") == with_processes
        lab.finish()
