"""The two ways in, the package and a clone. After each, an ordinary user does the main job."""

import os
import shutil
import subprocess

import pytest

from support import PATIENCE, containers, machine
from support.airlock import PYTHON
from support.kubernetes import own_capabilities

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(3600)]
SUCCESS = "The sandbox used the token, and never held it."


@pytest.mark.as_root
def test_the_package_installs_works_and_goes(new_container):
    debian = new_container()
    root = debian.folder / "root"
    root.mkdir()
    subprocess.run(["tar", "-xf", machine.CACHE / "image-root.tar", "-C", root], check=True)
    debian.spec["root"] = {"path": str(root)}
    debian.unmount("/var/lib/airlock")
    debian.unmask()
    debian.set_capabilities(own_capabilities())
    debian.process["user"] = {"uid": 0, "gid": 0}
    debian.process["env"] = ["PATH=/usr/bin:/usr/sbin"]
    shutil.copy(containers.product("airlock.deb"), root / "srv")
    shutil.copytree(machine.CHECKOUT / "examples/demo", root / "srv/demo")

    def sh(script):
        return debian.run("sh", "-ec", script).stdout

    sh("userdel airlock; rmdir /var/lib/airlock; useradd -m newcomer; dpkg -i /srv/airlock.deb")
    assert (
        sh("stat -c '%U %a' /var/lib/airlock; grep -c ^airlock: /etc/subuid") == "airlock 700\n1\n"
    )
    assert "/usr/libexec/airlock/airlock-service" in sh("cat /lib/systemd/system/airlock.service")
    sh("ls /usr/share/man/man1/airlock-run.1.gz /usr/share/zsh/vendor-completions/_airlock")
    become = "setpriv --reuid=newcomer --regid=newcomer --clear-groups --reset-env"
    assert SUCCESS in sh(f"{become} python3 /srv/demo/demo.py /usr/bin/airlock")
    assert sh(f"{become} airlock run -- echo hello") == "hello\n"

    # Only an AppArmor that knows of user namespaces gets the profile.
    profile = root / "etc/apparmor.d/airlock"
    assert not profile.exists()
    sh("mkdir -p /etc/apparmor.d/abi; touch /etc/apparmor.d/abi/4.0 /var/lib/airlock/kept")
    sh("dpkg -i /srv/airlock.deb")
    assert 'profile airlock "/usr/libexec/airlock/airlock-keeper"' in profile.read_text()

    sh("dpkg --purge airlock")
    left = sh(
        "find /usr/bin /usr/lib /usr/libexec /usr/share /etc /var/lib/airlock -path '*airlock*'"
    )
    assert left.split() == ["/var/lib/airlock", "/var/lib/airlock/kept"]


@pytest.mark.as_user
def test_a_clone_installs_and_works_once_it_is_gone(airlock):
    """Of the last commit, and with a whole build of its own."""
    origin = airlock.work / "airlock.git"
    subprocess.run(
        ["git", "clone", "-q", "--bare", "--no-local", machine.CHECKOUT, origin], check=True
    )
    for path in [origin, *origin.rglob("*")]:
        airlock.own(path)
    script = f"""
        git clone -q file://{origin} clone
        clone/dev install ~/.local
        cp -r clone/examples/demo demo
        rm -rf clone
        {PYTHON} demo/demo.py ~/.local/bin/airlock
        ~/.local/bin/airlock run -- echo hello
    """
    # A developer's compiler cache is read, and never written.
    env = {name: v for name, v in os.environ.items() if name == "CC" or name.startswith("CCACHE_")}
    env |= {"CCACHE_READONLY": "1", "CCACHE_NOSTATS": "1", "CCACHE_BASEDIR": str(airlock.work)}
    env |= {"CCACHE_TEMPDIR": str(airlock.work), "AIRLOCK_RESOLVER": airlock.resolver}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    child = airlock.spawn(["sh", "-ec", script], env=env, **pipes)
    output = child.communicate(timeout=50 * PATIENCE)[0]
    assert child.returncode == 0, output
    assert output.endswith(f"{SUCCESS}\nhello\n")
