"""Secrets in a workspace do not reach the sandbox, and those in --env or a mount draw a warning."""

import pytest

from support import canary
from support.checkouts import Checkout
from support.inventory import STAND_IN, imported, plant


@pytest.fixture
def project(airlock):
    return Checkout(airlock)


def test_values_are_replaced_and_the_files_survive(airlock, project):
    v = [canary() for _ in range(8)]
    plant(project.path, {
        ".env": f"""\
            PORT=8080
            CRM_TOKEN="{v[0]}" # ours
            HEADERS=x-key:{v[0]},a:b
            #OLD_TOKEN={v[1]}
            DATABASE_URL=postgres://app:{v[2]}@db.example.com/app
        """,
        "web/.env.local": f"MAIL_PASSWORD={v[3]}\r\n".encode("utf-16"),
        "deploy/tls.key": f"-----BEGIN PRIVATE KEY-----\n{v[4]}\n-----END PRIVATE KEY-----\n",
        "settings/dev": f"LINKED_TOKEN={v[5]}\n",
        "binary.env": f"\0A_TOKEN={v[6]}",
        "crowded.env": "".join(f"T{n}_TOKEN=abcd{n}\n" for n in range(600)) + f"Z_TOKEN={v[7]}",
    })  # fmt: skip
    (project / ".envrc").symlink_to("settings/dev")
    before = {path: path.read_bytes() for path in project.path.rglob("*") if path.is_file()}
    imported(airlock, "CRM_TOKEN=crm", cwd=project.path, check=True)

    result = project.inside("""
        cat .env; grep -rh '' .; test ! -e binary.env
        echo MORE=1 >> .env; rm deploy/tls.key
    """)
    assert result.stdout.startswith(
        f'PORT=8080\nCRM_TOKEN="{STAND_IN}_crm" # ours\nHEADERS=x-key:{STAND_IN}_crm,a:b\n'
        f"#OLD_TOKEN={STAND_IN}\nDATABASE_URL=postgres://app:{STAND_IN}@db.example.com/app\n"
    )
    assert f"MAIL_PASSWORD={STAND_IN}\r\n" in result.stdout
    assert "canary" not in result.stdout + result.stderr
    assert "masked the secrets in " in result.stderr
    assert {path: path.read_bytes() for path in before} == before


def test_a_link_brings_in_no_file_from_outside(airlock, project):
    outside = airlock.write("outside", f"NOTE=private\nA_TOKEN={canary()}\n")
    (project / ".env").symlink_to(outside)
    result = project.inside("cat .env || true")
    assert result.stdout == "" and "masked" not in result.stderr


def test_the_operator_can_unmask_or_hide_a_file(airlock, project):
    plant(project.path, dict.fromkeys(["a.env", "b.env", "tests/x/.env"], "A_TOKEN=abcdef\n"))
    result = project.inside("cat *.env tests/x/.env", "--unmask", "tests", "--hide", "b.env")
    assert result.stdout == f"A_TOKEN={STAND_IN}\nA_TOKEN=abcdef\n"
    assert "need --workspace" in airlock.sh("true", "--unmask", "x").stderr


def test_a_search_that_stops_short_says_so(airlock, project):
    plant(project.path, {f"a/b/{name}.env": f"{name}_TOKEN={name}bcdef\n" for name in "XY"})
    plant(project.path, {".env": "Z_TOKEN=zbcdef\n"})
    for number in range(5000):
        (project / "a" / str(number)).touch()
    imported(airlock, "X_TOKEN", cwd=project.path, check=True)

    brief = project.inside("cat .env a/b/X.env")
    assert brief.stdout == f"Z_TOKEN={STAND_IN}\nX_TOKEN={STAND_IN}_x-token\n"
    assert "only to depth 1 of the workspace; --mask-all" in brief.stderr
    whole = project.inside("cat a/b/Y.env", "--mask-all")
    assert whole.stdout == f"Y_TOKEN={STAND_IN}\n" and "warning" not in whole.stderr


def test_variables_and_mounts_that_carry_secrets_draw_warnings(airlock):
    value = canary()
    plant(airlock.work, {
        "dirty/app/.env": f"A_TOKEN={value}",
        "clean/.env": "PORT=1",
        ".netrc": f"machine example.com password {value}",
    })  # fmt: skip
    variables = f"GH_TOKEN={value}", f"DB=mysql://a:{value}@db/x", "PORT=1", f"B_TOKEN={STAND_IN}"
    options = [word for pair in variables for word in ("--env", pair)]
    options += [word for name in ("dirty", "clean", ".netrc") for word in ("--mount", name)]
    result = airlock.sh("true", *options, check=True)
    expected = ["--with github", "--env DB ", "in app/.env;", "in .netrc;"]
    warnings = result.stderr.splitlines()
    assert len(warnings) == 4 and all(e in w for e, w in zip(expected, warnings, strict=True))
    assert value not in result.stderr
