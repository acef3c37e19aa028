"""airlock template build: Dockerfiles, on the namespace runtime."""

import gzip
import os
import re
import signal

import pytest

from support import PATIENCE, canary, hosts, runtimes, templates, wait_until
from support.building import SHELL, Builder, layer_entries, layers
from support.image_registry import Image, Registry, tar_of
from support.messages import Response
from support.policies import credentialed

INDEX = "index.example.com"


@pytest.fixture
def builder(airlock):
    airlock.options += ["--runtime", "namespace"]
    return Builder(airlock)


@pytest.mark.each_user
def test_variables_folders_and_the_forms_of_run(builder):
    steps = r"""
        ARG GIVEN=default KEPT=kept
        ENV A=1 B="two words" \
            # a comment
            C=${GIVEN}-${MISSING:-fallback}
        ENV A=2 WAS=$A PATH=/opt:$PATH
        ENV OLD style 'with' spaces
        WORKDIR /app
        WORKDIR sub/../$KEPT
        LABEL a=b
        EXPOSE 80
        CMD ["true"]
        RUN echo $KEPT $PWD >log && echo temporary >/tmp/left
        RUN ["sh", "-c", "echo \"$0\" >>log", "$A"]
        RUN <<EOF
        echo first $A >>log
        echo second >>log
        EOF
        RUN cat <<-'ONE' >>log && cat <<TWO >>log
        <tab>$A
        <tab>ONE
        $A
        TWO
        RUN <<EOF
        #!/bin/awk -f
        BEGIN { print "awk" >>"log" }
        EOF
        SHELL ["/bin/env", "SHELLED=yes", "sh", "-c"]
        RUN echo $SHELLED >>log
    """
    builder.build(steps.replace("<tab>", "\t"), "--build-arg", "GIVEN=given")
    assert builder.sh(
        'echo "$A|$B|$C|$WAS|$OLD|$KEPT|${PATH%%:/usr/local/bin*}"; cat log /tmp/left'
    ) == [
        "2|two words|given-fallback|1|style with spaces||/opt:/usr/local/sbin",
        *["kept /app/kept", "$A", "first 2", "second", "$A", "2", "awk", "yes", "temporary"],
    ]


@pytest.mark.each_user
def test_every_kind_of_change_is_kept(builder):
    long = "/".join(["é" * 60] * 3)
    builder.build(f"""
        RUN mkdir -p /a/dir /a/emptied /a/{long} && touch /a/file /a/dir/x /a/emptied/old
        RUN cd /a && rm -r file dir emptied && mkdir emptied && touch emptied/new && \\
            echo text >{long}/f && ln {long}/f hard && ln -s {long}/f soft && mkfifo pipe && \\
            chmod 750 hard && touch -d @1000000 hard && (setsid sleep 600 &)
    """)
    assert builder.sh("cd /a; echo * emptied/*; cat soft; stat -c '%a %Y' hard; test -p pipe") == [
        f"emptied hard pipe soft {'é' * 60} emptied/new",
        "text",
        "750 1000000",
    ]


@pytest.mark.each_user
def test_users_and_owners(airlock, builder):
    if airlock.uid != 0:
        hosts.with_subordinate_ids(airlock)
    builder.files({"tree/inner/file": "x"})
    builder.build("""
        RUN echo staff:x:77: >>/etc/group && echo app:x:1000:77::/:/bin/sh >>/etc/passwd
        RUN touch /setid && chown 5:6 /setid && chmod 4711 /setid
        COPY --chown=app tree /by/name
        COPY --chown=7:staff --chmod=640 tree/inner/file /mixed
        USER app:staff
        WORKDIR /own
        RUN id -u >id
        FROM shell
        COPY --from=0 /setid /kept
    """)
    names = "/by /by/name/inner/file /mixed /own /own/id /setid /kept"
    assert builder.sh(f"stat -c '%u:%g %a' {names}; cat id") == [
        *["1000:77 755", "1000:77 644", "7:77 640", "1000:77 755", "1000:77 644"],
        *["5:6 4711", "5:6 4711", "1000"],
    ]


@pytest.mark.as_root
def test_a_user_needs_no_account(builder):
    builder.build("""
        RUN mkdir -m777 /out
        USER 1001
        RUN id -u >>/out/ids && id -g >>/out/ids && chmod 666 /out/ids
        USER 7:5
        RUN id -u >>/out/ids && id -G >>/out/ids
    """)
    assert builder.sh("cat /out/ids") == ["1001", "0", "7", "5"]


def test_copy(airlock, builder):
    names = ["a.txt", "b.txt", "c.md", "with space", "src/main.c", "src/main.o", "src/deep/x.o"]
    builder.files(dict.fromkeys([*names, "logs/1", "logs/keep", "over/lib/new"], "x"))
    builder.files({".dockerignore": "\ufeff**/*.o\r\n# a comment\r\n/logs\r\n!logs/keep\r\nb.txt"})
    airlock.work_path("src/link").symlink_to("/etc/passwd")
    airlock.work_path("alias").symlink_to("c.md")
    builder.build("""
        RUN mkdir -p /out/usr/lib /out/folder && touch /out/usr/lib/old && ln -s usr/lib /out/lib
        WORKDIR /out
        COPY *.txt optional* globbed/
        COPY c.md folder
        COPY alias renamed
        COPY ["with space", "."]
        COPY src logs merged/
        COPY over .
        COPY a.txt lib/
        COPY <<EOF <<'RAW' notes/
        "$PATH" \\$PATH
        EOF
        $PATH
        RAW
    """)
    assert builder.sh("find . ! -type d | sort; readlink merged/link; cut -c-6 notes/*") == [
        *["./folder/c.md", "./globbed/a.txt", "./lib", "./merged/keep", "./merged/link"],
        *["./merged/main.c", "./notes/EOF", "./notes/RAW", "./renamed", "./usr/lib/a.txt"],
        *["./usr/lib/new", "./usr/lib/old", "./with space", "/etc/passwd", '"/usr/', "$PATH"],
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("../outside", "outside the context"),
        ("relative", "not in the context"),
        ("absolute", "not in the context"),
        ("up/outside", "not in the context"),
        ("up/out*", "not in the context"),
        ("ignored", "not in the context"),
        ("to-ignored", "not in the context"),
        ("loop", "loop"),
        ("busybox Dockerfile", "must end in a slash"),
        ("https://example.com/x", "URL is not supported"),
    ],
)
def test_what_cannot_be_copied(airlock, builder, source, message):
    outside = airlock.write(airlock.folder / "outside", "x")
    builder.files({"ignored": "x", ".dockerignore": "ignored"})
    links = {"relative": "../outside", "absolute": outside, "up": "..", "to-ignored": "ignored"}
    for name, target in (links | {"loop": "loop"}).items():
        airlock.work_path(name).symlink_to(target)
    assert message in builder.refusal(f"ADD {source} /x", head="FROM scratch\n")


def test_the_state_folder_is_never_copied(airlock, builder):
    airlock.secret("token")
    builder.build("COPY . /all", airlock.folder, "-f", "Dockerfile", head="FROM scratch\n")
    names = layer_entries(airlock)
    assert "all/work/busybox" in names
    assert not [name for name in names if name.startswith("all/state")]


@pytest.mark.parametrize("way", ["symbolic link", "hard link", "setting", "bind mount"])
def test_the_master_key_is_never_copied(airlock, builder, way):
    airlock.secret("token")
    key, disguise = airlock.home / "vault/master.key", airlock.work_path("disguise")
    content, name = key.read_bytes(), "disguise"
    if way == "hard link":
        os.link(key, disguise)
    elif way == "bind mount":
        name = "disguise/vault/master.key"
        hosts.with_mounts(airlock, f"mount --bind {airlock.home} {airlock.mkdir(disguise)}")
    else:
        key.rename(disguise)
    if way == "symbolic link":
        key.symlink_to(disguise)
    if way == "setting":
        airlock.options += ["--master-key-file", disguise]
    for source in (name, name[:-1] + "*"):
        assert "not in the context" in builder.refusal(f"COPY {source} /", head="FROM scratch\n")
    builder.build("COPY . /", head="FROM scratch\n")
    entries = layer_entries(airlock)
    assert "busybox" in entries
    assert content not in entries.values()


def test_add_unpacks_archives(builder):
    packed = gzip.compress(tar_of({"./inner/file": b"unpacked\n"}))
    builder.files({"a.tgz": packed, "plain.gz": gzip.compress(b"no tar"), "empty": ""})
    builder.build("ADD a.tgz plain.gz empty /added/\nCOPY a.tgz /copied/")
    assert builder.sh("find /added /copied -type f | sort; cat /added/inner/file") == [
        *["/added/empty", "/added/inner/file", "/added/plain.gz", "/copied/a.tgz", "unpacked"]
    ]


def test_add_refuses_a_bad_archive(builder):
    whole = tar_of({"file": os.urandom(1 << 16)})
    builder.files({"climbs.tar": tar_of({"../up": b""}), "cut.tar": whole[: 1 << 15]})
    assert ".." in builder.refusal("ADD climbs.tar /a/b/", head="FROM scratch\n")
    assert "damaged" in builder.refusal("ADD cut.tar /", head="FROM scratch\n")


def test_stages_and_templates(airlock, builder):
    steps = """
        FROM shell AS unused
        RUN exit 1
        FROM shell AS maker
        ENV INHERITED=yes
        RUN mkdir /out && echo product >/out/file && touch /scrap
        FROM ${START}
        COPY --from=maker /out /product
    """
    head = "ARG START=shell\n" + SHELL
    builder.build(steps, head=head)
    assert builder.sh("cat /product/file; echo $INHERITED; test ! -e /scrap") == ["product", ""]
    builder.build(steps, "--target", "maker", head=head)
    builder.build("FROM made\nCOPY --from=made / /all\nRUN echo $INHERITED >/scrap", head="")
    assert builder.sh("cat /scrap; test ! -e /all/etc/resolv.conf") == ["yes"]


def test_from_a_registry(airlock, builder, tmp_path):
    image = Image()
    image.manifest({"bin/sh": airlock.work_path("busybox").read_bytes()}, Env=["FROM=afar"])
    with Registry(tmp_path) as registry:
        steps = f"FROM {registry.push('app', 'v1', image)}\nRUN echo $FROM >/origin"
        # A Dockerfile is not the operator's word.
        assert "--allow-private" in builder.refusal(steps, "--plain-http", head="")
        assert "airlock/" not in registry.log.read_text()
        builder.build(steps, "--plain-http", "--allow-private", registry.address, head="")
    builder.build(steps, head="")
    assert builder.sh("read text </origin; echo $text") == ["afar"]


def test_the_cache(airlock, builder):
    stamp = "cat /proc/sys/kernel/random/uuid >>/stamps"
    steps = f"RUN {stamp}\nCOPY input /\nRUN {stamp}\nARG V\nRUN {stamp}"

    def repeated(*options):
        """Which of the three ran again."""
        builder.build(steps, *options)
        before, stamps[:] = stamps[:], builder.sh("cat /stamps")
        return [old != new for old, new in zip(before, stamps, strict=True)]

    stamps = [""] * 3
    builder.files({"input": "one"})
    assert repeated() == [True, True, True]
    os.utime(airlock.work_path("input"), (1, 1))
    assert repeated() == [False, False, False]
    assert repeated("--build-arg", "V=1") == [False, False, True]
    builder.files({"input": "two"})
    assert repeated() == [False, True, True]
    assert repeated("--no-cache") == [True, True, True]
    assert "cached" not in builder.build(steps, "--tenant", "other").stderr


def test_a_failure_shows_its_step_and_output(builder):
    steps = (
        r"RUN echo said; printf 'with \033[2J' >&2; exit 3" + "\nFROM scratch\nCOPY --from=0 / /"
    )
    result = builder.build(steps, check=False)
    assert result.returncode == 1
    assert "  said\n" in result.stderr
    assert "with \\x1b[2J" in result.stderr
    last = result.stderr.splitlines()[-1]
    assert re.match(r"airlock: ./Dockerfile: line 4: RUN echo said.*status 3", last)
    assert not builder.made()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("RUN false\nONBUILD RUN x", "line 3: ONBUILD is not supported"),
        ("RUN --mount=type=secret,id=a x", "line 2: RUN --mount is not supported"),
        ("RUN <<EOF\nx", "line 2: no line EOF"),
        ("ENV A='b", "closing '"),
        ("COPY --chown=nobody busybox /", 'has no "nobody"'),
        ("FROM base", "airlock template build base"),
        ("FROM host", "template host"),
        ("FROM --platform=linux/s390x scratch", "only the platform"),
        ("RUN true", "/bin/sh: not found"),
    ],
)
def test_refusals(builder, steps, message):
    assert message in builder.refusal(steps, head="FROM scratch\n")


def test_what_a_build_tells_the_operator(airlock, builder):
    airlock.options.clear()
    steps = "USER app:staff\nFROM shell AS unused\nFROM shell"
    said = builder.build(steps, head="ARG A\n" + SHELL).stderr
    assert re.findall(r"step (\d)/5", said) == list("12345")
    assert "namespace runtime, which shares this machine's kernel: " in said
    assert said.endswith("give --user app\n")


def test_a_windows_file(builder):
    text = "# escape=`\n" + SHELL + "RUN echo a `\n b >/f\nRUN <<EOF\necho c >>/f\nEOF\n"
    builder.build("", head="\ufeff" + text.replace("\n", "\r\n"))
    assert builder.sh("od -An -c /f | tr -d ' '") == [r"ab\nc\n"]


def test_limits_apply_to_a_step(builder):
    assert "ran out of time" in builder.refusal("RUN sleep 600", "--timeout", "2s")
    assert "status 1" in builder.refusal("RUN head -c 20000000 /dev/zero >/f", "--disk", "8M")
    for limit in ("--disk", "--max-size"):
        assert "holes in files" in builder.refusal("RUN truncate -s 40M /f", limit, "8M")


def test_expansion_is_bounded(builder):
    steps = f"ENV B={'b' * 100000}\nENV {'a=$B ' * 200}"
    assert "in all" in builder.refusal(steps, head="FROM scratch\n")


@pytest.mark.parametrize("name", ["Dockerfile", ".dockerignore", "Dockerfile.dockerignore"])
@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_the_contexts_own_files_stay_inside_it(airlock, builder, name, kind):
    secret = canary()
    outside = airlock.write(airlock.folder / "outside", secret)
    args, path = builder.args("", head="FROM scratch\n"), airlock.work_path(name)
    path.unlink(missing_ok=True)
    if kind == "link":
        path.symlink_to(outside)
    else:
        os.mkfifo(path)
    for options in ([], ["-f", "Dockerfile"]):
        message = airlock.cli(*args, *options).stderr
        assert f"{name} is not a file in the context" in message
        assert secret not in message.lower()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_nothing(airlock, builder, number):
    child = airlock.popen(*builder.args("RUN echo wait$((1+1)); sleep 600"))
    wait_until(lambda: "wait2" in child.log.read_text(), "the step to start")
    assert airlock.pids("sleep")
    child.send_signal(number)
    child.wait()
    wait_until(lambda: not airlock.pids("airlock-keeper"), "the keeper to end")
    assert not airlock.pids("sleep")
    assert not builder.made()


def test_a_private_index_and_nothing_of_ours_in_a_layer(airlock, origins, builder, small_template):
    head, before = f"FROM {small_template}\n", layers(airlock)
    secret, package = airlock.secret("token"), canary()
    index = origins.https(INDEX, lambda r: Response(f"{package} {r.headers.get('authorization')}"))
    policy = airlock.policy_file(credentialed(INDEX, placeholder_env=["INDEX_TOKEN"]))
    steps = f"""
        RUN curl -fso /package https://{INDEX}/ && test -n "$INDEX_TOKEN" && \\
            (echo before; cat $SSL_CERT_FILE; echo after) >/copied && \\
            echo more >>/etc/ssl/certs/ca-certificates.crt && echo more >>/etc/hosts && \\
            ln -s ca-certificates.crt /etc/ssl/certs/0123abcd.0
        RUN cd /etc/ssl/certs && echo own roots >new && mv new ca-certificates.crt
    """
    denied = builder.build(steps, head=head, check=False).stderr
    assert "status 22" in denied
    assert f"--allow {INDEX}" in denied
    assert not index.requests

    builder.build(steps, "--policy", policy, head=head)
    assert index.last.headers.get("authorization") == f"Bearer {secret}"
    files = layer_entries(airlock, before)
    assert files.pop("package").startswith(package.encode())
    assert files == {
        "copied": b"before\nafter\n",
        "etc/ssl/certs/ca-certificates.crt": b"own roots\n",
    }
    assert secret not in builder.sh("cat /package")[0]
    assert "INDEX_TOKEN" not in "".join(builder.sh("env"))


@pytest.mark.timeout(600)
def test_a_step_on_each_runtime(stage, resolver, runtime, tmp_path, request):
    if stage.sanitized and runtime != "namespace" and not request.config.getoption("runtimes"):
        pytest.skip("boots only in the build without sanitizers")
    root = templates.busybox_root(tmp_path / "root")
    for name in ("a/file", "a/emptied/old"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    steps = f"""
        FROM {runtimes.TEMPLATE}
        RUN cd /a && rm -r file emptied && mkdir emptied && echo text >emptied/new && \\
            cat $SSL_CERT_FILE >/tmp/roots && (setsid sleep 600 &)
    """
    with runtimes.lab(stage, os.geteuid(), resolver) as lab:
        lab.use(runtime, root, lambda: request.getfixturevalue("prepared_kernel"))
        before, builder = layers(lab), Builder(lab)
        done = builder.build(steps, "--allow", INDEX, head="", timeout=5 * PATIENCE)
        assert f"on the {runtime.removesuffix('-kvm')} runtime" in done.stderr
        assert layer_entries(lab, before) == {
            **dict.fromkeys(["a", "a/emptied", "tmp", "tmp/roots"], b""),
            **dict.fromkeys(["a/.wh.file", "a/emptied/.wh..wh..opq"], b""),
            "a/emptied/new": b"text\n",
        }
        lab.finish()
