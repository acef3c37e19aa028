"""
usage: demo.py AIRLOCK

Shows a sandboxed command use a token that it cannot find. Every command that it prints is really
run, in a temporary folder with its own state, and the demo fails if one misbehaves.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from api import HOST, Api

HERE = Path(__file__).resolve().parent
RUN = "airlock run --policy policy.yaml --"


class Terminal:
    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self.folder, self.environment = folder, environment

    @staticmethod
    def say(text: str) -> None:
        print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")

    def run(self, command: str, expect: str = "", times: int = 1) -> None:
        """Shows a command and its output, in which `expect` must occur so many times."""
        print(f"  $ {command}", flush=True)
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=60,
        )
        if done.stdout:
            print(textwrap.indent(done.stdout.rstrip("\n"), "  "), flush=True)
        if done.returncode != 0:
            sys.exit("\ndemo: that failed. `airlock doctor` tells what this host lacks.")
        if self.environment["TOKEN"] in done.stdout:
            sys.exit("\ndemo: the token leaked")
        if done.stdout.count(expect) < times:
            sys.exit(f"\ndemo: expected to see {expect}")


def show(terminal: Terminal, api: Api) -> None:
    say, run = terminal.say, terminal.run

    say(f"1. An HTTPS API on this machine plays {HOST}. It wants a token.")
    curl = f"curl -qsS --cacert api.pem --connect-to {api.route}"
    run(f"{curl} https://{HOST}/user", "a token is required")

    say("2. airlock stores the token, and a policy says where it may go.")
    run('printf %s "$TOKEN" | airlock secret set demo')
    run("cat policy.yaml")

    say("3. A sandboxed curl sends no token, and succeeds: the gateway adds it on the way out.")
    run(f"{RUN} curl -sS https://{HOST}/user", '"authenticated": true')

    say("4. The audit log has the request, and the name of the secret that it carried.")
    run("airlock audit | grep GET", "secret=demo")

    say("5. The sandbox cannot find the token, even when the API repeats it.")
    run(f"{RUN} sh < search.sh", " 0 found", times=3)
    run(f"{RUN} curl -sS https://{HOST}/echo", "Bearer ****")

    say("6. Any other host is refused. The command is told why, and so are you when it ends.")
    run(f"{RUN} curl -sS https://other.example.com/", "--allow other.example.com", times=2)

    say("The sandbox used the token, and never held it.")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    programs = Path(sys.argv[1]).resolve().parent
    token = f"demo-token-{secrets.token_hex(16)}"
    with tempfile.TemporaryDirectory(prefix="airlock-demo-") as name:
        folder = Path(name)
        for file in ("policy.yaml", "search.sh"):
            shutil.copy(HERE / file, folder)
        with Api(token, folder / "api.pem") as api:
            environment = {
                "PATH": f"{programs}:{os.environ.get('PATH', os.defpath)}",
                "HOME": name,
                "TOKEN": token,
                "AIRLOCK_HOME": str(folder / "state"),
                "AIRLOCK_CONNECT_TO": api.route,
                "AIRLOCK_UPSTREAM_CA": str(folder / "api.pem"),
            }
            show(Terminal(folder, environment), api)
            api.shutdown()


if __name__ == "__main__":
    main()
