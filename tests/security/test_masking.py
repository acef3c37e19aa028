"""Secrets in a workspace do not reach the sandbox, and those in --env or a mount draw a warning."""

import pytest

from support import canary
from support.checkouts import Checkout
from support.inventory import STAND_IN, imported, plant


@pytest.fixture
def project(airlock):
    return Checkout(airlock)


def crowd(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / str(number)).touch()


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
    crowd(project.path, 5000)
    imported(airlock, "X_TOKEN", cwd=project.path, check=True)

    brief = project.inside("cat .env a/b/X.env")
    assert brief.stdout == f"Z_TOKEN={STAND_IN}\nX_TOKEN={STAND_IN}_x-token\n"
    assert "only to depth 1 of the workspace; --mask-all" in brief.stderr
    whole = project.inside("cat a/b/Y.env", "--mask-all")
    assert whole.stdout == f"Y_TOKEN={STAND_IN}\n" and "warning" not in whole.stderr


def test_large_folders_do_not_use_up_the_search_of_a_monorepo(airlock, project):
    for name in "node_modules", "data":
        crowd(project / name, 5000)
    files = [f"packages/group/p{n}/.env" for n in range(30)]
    plant(project.path, dict.fromkeys(files, "A_TOKEN=abcdef\n"))
    assert project.inside("cat packages/*/*/.env").stdout == f"A_TOKEN={STAND_IN}\n" * 30


def test_a_link_of_another_name_does_not_unmask_a_file(airlock, project):
    plant(project.path, {"a/.env": f"A_TOKEN={canary()}\n", "a/b.env": "B_TOKEN=abcdef\n"})
    plant(project.path, {"a/c.env": f"GH=ghp_{'a1' * 18}\nC_TOKEN={canary()}\n"})
    for link, target in ("x.pem", ".env"), (".npmrc", "b.env"), ("y.pem", "c.env"):
        (project / link).symlink_to(f"a/{target}")
    result = project.inside("cat a/.env a/b.env; test ! -e a/c.env")
    assert result.stdout == f"A_TOKEN={STAND_IN}\nB_TOKEN={STAND_IN}\n"


def test_what_was_masked_once_stays_masked(airlock, project):
    plant(project.path, dict.fromkeys(["a/.env", "settings"], "A_TOKEN=abcdef\n"))
    (project / ".envrc").symlink_to("settings")
    project.inside("true")
    (project / ".envrc").unlink()
    crowd(project.path, 5000)
    assert project.inside("cat a/.env", "--unmask", "a").stdout == "A_TOKEN=abcdef\n"
    assert project.inside("cat a/.env settings").stdout == f"A_TOKEN={STAND_IN}\n" * 2

    [kept] = (airlock.home / "masked").iterdir()
    kept.write_text("airlock masked 2\n")
    result = project.inside("cat a/.env", check=False)
    assert (result.returncode, result.stdout) == (125, "") and kept.name in result.stderr


@pytest.mark.each_user
def test_a_folder_that_cannot_be_searched_is_hidden(airlock, project):
    project.host(
        "for m in 000 100 400; do mkdir $m; echo A_TOKEN=abcdef > $m/.env; chmod $m $m; done"
    )
    result = project.inside("chmod 700 *00 || true; cat */.env || true")
    project.host("chmod 700 *00")
    assert "abcdef" not in result.stdout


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
