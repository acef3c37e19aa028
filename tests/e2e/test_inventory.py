"""`airlock inventory`: what it finds, what it never shows, and what --import stores."""

import os
from pathlib import Path

import pytest

from support import canary
from support.inventory import STAND_IN, findings, imported, inventory, plant
from support.policies import credential, policy

PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----\n"


@pytest.fixture
def stored(airlock, origins):
    """The values of these secrets, as a server is sent them."""
    api = origins.https("api.example.com")

    def values(*names):
        rules = [
            credential("api.example.com", n, rule_id=n, binding={"header_name": f"x-{n}"})
            for n in names
        ]
        document = policy("api.example.com", rules=rules)
        airlock.run("curl", "-f", "https://api.example.com", policy=document, check=True)
        return [api.last.headers.get(f"x-{name}") for name in names]

    return values


def test_every_place_is_listed_with_its_remedy_and_no_value(airlock):
    home, v = Path(airlock.env["HOME"]), [canary() for _ in range(16)]
    token = "ghp_" + canary()[7:]
    plant(airlock.work, {
        ".env": f"""\
            PORT=8080
            OPENAI_API_KEY={v[0]}
            CRM_TOKEN="{v[1]}"
            # OLD_TOKEN={v[2]}
            DATABASE_URL=postgres://app:{v[3]}@db.example.com/app
        """,
        "services/mail/.env.local": f"SMTP_PASSWORD={v[4]}\n",
        ".git/config": f'[remote "origin"]\n\turl = https://me:{v[5]}@git.example.com/a.git\n',
        ".env.example": "CRM_TOKEN=put-yours-here\n",
        "node_modules/x/.env": f"THEIR_TOKEN={v[6]}\n",
    })  # fmt: skip
    plant(home, {
        ".netrc": f"machine files.example.com\n  login me\n  password {v[7]}\n",
        ".aws/credentials": f"[default]\naws_access_key_id={v[8]}\naws_secret_access_key = {v[9]}",
        ".config/gh/hosts.yml": f"github.com:\n    user: me\n    oauth_token: {token}\n",
        ".config/tool/settings.json": f'{{"theme": "dark", "account": {{"apiKey": "{v[10]}"}}}}',
        ".config/tool/cache.bin": b"\0\1\2",
        ".gitconfig": """\
            [credential "https://github.com"]
                helper = !/usr/bin/gh auth git-credential
            [include]
                path = more.conf
        """,
        "more.conf": f"""\
            [credential]
                helper = "!touch {home}/ran; echo password={v[11]}"
                helper = store --file ~/logins
        """,
        "logins": f"https://me:{v[12]}@gitlab.com\n",
        ".npmrc": f"//npm.example.com/:_authToken={v[13]}\n",
        ".ssh/id_work": PRIVATE_KEY.format(v[14]),
    })  # fmt: skip
    env = {"ANTHROPIC_API_KEY": v[15]}

    def summary(f):
        place = f.get("file", "").replace(f"{airlock.work}/", "").replace(str(home), "~")
        return place, f["key"], f["kind"], f.get("secret"), f.get("preset")

    found = findings(airlock, env=env)
    assert sorted(map(summary, found), key=str) == sorted([
        (".env", "OPENAI_API_KEY", "value", "openai", "openai"),
        (".env", "CRM_TOKEN", "value", "crm-token", None),
        (".env", "#OLD_TOKEN", "commented", None, None),
        (".env", "DATABASE_URL", "database", None, None),
        ("services/mail/.env.local", "SMTP_PASSWORD", "value", "smtp-password", None),
        (".git/config", "url", "value", "git-example-com", None),
        ("", "ANTHROPIC_API_KEY", "value", "anthropic", "anthropic"),
        ("~/.netrc", "password", "value", "files-example-com", None),
        ("~/.aws/credentials", "aws_secret_access_key", "value", "aws", "aws"),
        ("~/.config/gh/hosts.yml", "oauth_token", "value", "github", "github"),
        ("~/.config/tool/settings.json", "apiKey", "value", "tool-apikey", None),
        ("~/.gitconfig", "credential.helper (gh auth)", "git_helper", None, "github"),
        ("~/more.conf", "credential.helper (a command)", "git_helper", None, None),
        ("~/more.conf", "credential.helper (store)", "git_helper", None, None),
        ("~/logins", "password", "value", "gitlab", "gitlab"),
        ("~/.npmrc", "//npm.example.com/:_authToken", "value", "npm-example-com", None),
        ("~/.ssh/id_work", "private key", "private_key", None, None),
    ], key=str)  # fmt: skip
    assert all(f["replace_with"] for f in found)

    table = inventory(airlock, env=env, check=True)
    rows = [" ".join(line.split()) for line in table.stdout.splitlines()]
    assert ".env:2 OPENAI_API_KEY openai --with openai" in rows
    assert "~/.netrc:3 password files-example-com a credential rule for files.example.com" in rows
    report = imported(airlock, "all", env=env, check=True)
    assert "apiKey tool-apikey a credential rule\n" in "\n".join([*rows, ""])
    unseen = "\n  run --learn will not propose its rule; use"
    assert f"{STAND_IN}_aws{unseen} --with aws\n" in report.stdout
    assert f"_files-example-com{unseen} a credential rule for files.example.com\n" in report.stdout
    assert not any(f"_{name}{unseen}" in report.stdout for name in ("crm-token", "anthropic"))
    shown = [found, table.stdout, table.stderr, report, (airlock.home / "imports").read_text()]
    assert not any(value in str(shown) for value in [*v, token])
    assert not (home / "ran").exists()


def test_settings_are_not_taken_for_secrets(airlock):
    plant(airlock.work, {".env": f"""\
        MAX_TOKENS=4096
        TOKEN_URL=https://login.example.com/oauth2/token
        SORT_KEY=created_at
        API_KEY=
        API_TOKEN=${{OTHER_TOKEN}}
        CRM_TOKEN={STAND_IN}_crm
        USE_AUTH_TOKEN=true
        TLS_PRIVATE_KEY=/etc/tls/server.key
        STRIPE_PUBLISHABLE_KEY=pk_live_{canary()[7:]}
        CLIENT_ID={canary()}
        CACHE=redis://cache.example.com:6379/0
        # Password: ask whoever is on call
    """})  # fmt: skip
    assert (
        inventory(airlock, env={"PWD": "/x/y", "OLDPWD": "/x"}).stdout == "No secrets were found.\n"
    )


def test_a_value_is_stored_as_its_program_would_read_it(airlock, stored):
    lines = {
        "A_TOKEN=one-1 # note": "one-1",
        "export B_TOKEN = 'two #2\\n'": "two #2\\n",
        'C_TOKEN="th\\"ree" # note': 'th"ree',
        "D_TOKEN=four#4==": "four#4==",
        'NOTE="two\nlines"\n\tE_TOKEN: five-5  ': "five-5",
    }
    text = "\n".join(lines)
    forms = {
        ".env": text.encode(),
        "crlf/.env": b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        "wide/.env": text.encode("utf-16"),
    }
    plant(airlock.work, forms)
    names = [f"{letter}-token" for letter in "abcde"]
    assert sorted(f["secret"] for f in findings(airlock)) == sorted(3 * names)
    imported(airlock, "all", check=True)
    assert stored(*names) == list(lines.values())


def test_only_the_chosen_are_imported_and_no_other_secret_is_replaced(airlock, stored):
    mine, theirs, crm = canary(), airlock.secret("openai"), canary()
    text = f"OPENAI_API_KEY={mine}\nCRM_TOKEN={crm}\nOTHER_TOKEN={canary()}\n"
    plant(airlock.work, {".env": text})
    result = imported(airlock, "OPENAI_API_KEY", "crm-token=crm", check=True)
    assert f"Imported crm; its stand-in is {STAND_IN}_crm\n" in result.stdout
    assert stored("openai", "openai-2", "crm") == [theirs, mine, crm]
    assert [f.get("stand_in") for f in findings(airlock)] == [
        f"{STAND_IN}_openai-2",
        f"{STAND_IN}_crm",
        None,
    ]
    assert (airlock.work / ".env").read_text() == text

    plant(airlock.work, {".env": f"CRM_TOKEN={mine}x\n"})
    assert "Updated crm" in imported(airlock, "CRM_TOKEN", check=True).stdout
    assert stored("crm") == [mine + "x"]


def test_a_login_is_bound_to_its_host(airlock):
    plant(airlock.env["HOME"], {".netrc": f"machine files.example.com password {canary()}"})
    imported(airlock, "files-example-com", check=True)
    assert airlock.cli("secret", "list").stdout.split()[2] == "files.example.com"


def test_a_bad_choice_imports_nothing(airlock):
    value = canary()
    files = {
        ".env": f"A_TOKEN={value}\nB_TOKEN={canary()}\nC_TOKEN=x-${{A}}",
        "b/.env": "B_TOKEN=else",
    }
    plant(airlock.work, files)
    for choice, message in {
        value: "nothing has that name",
        "B_TOKEN": "choose b-token or b-token-2",
        "C_TOKEN": "cannot be imported",
        "b-token=a-token": "another secret has the name",
        "b-token=a b": "a secret's name is",
    }.items():
        result = imported(airlock, "A_TOKEN", choice)
        assert result.returncode == 1 and message in result.stderr and value not in result.stderr
    assert airlock.cli("secret", "list").stdout == ""


def test_hostile_files_neither_hang_it_nor_drive_the_terminal(airlock):
    key = "ghp_" + canary()[7:]
    plant(airlock.work, {
        "\x1b[2J/.env": f"A_TOKEN={canary()}\n{key}_TOKEN=abcdef\n",
        "big.env": b"A" * (2 << 20),
    })  # fmt: skip
    os.mkfifo(airlock.work / ".env")
    (airlock.work / "loop").symlink_to(".")
    out = inventory(airlock, check=True).stdout
    assert "\\x1b[2J/.env:1" in out and "\x1b" not in out and key not in out
    assert "big.env" in out and "too large" in out


def test_a_list_of_imports_from_a_later_version_is_refused(airlock):
    inventory(airlock, check=True)
    (airlock.home / "imports").write_text("airlock imports 2\n")
    assert "newer airlock" in inventory(airlock).stderr
