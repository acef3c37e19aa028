"""What `--with packages` finds on a machine."""

from pathlib import Path

from pip._internal.models.index import PyPI

from support import machine

PIP = "python3 -m pip install -q --target ~/lib greeting && cat ~/lib/greeting.py"


class Machine:
    """The settings that its tools report. None of the real machine's are read."""

    def __init__(self, airlock):
        self.airlock, self.home = airlock, Path(airlock.env["HOME"])
        machine.need("npm")
        machine.need("apt-get")
        self.write(".config/pip/pip.conf", f"[global]\nindex-url = {PyPI.simple_url}\n")
        self.write("sources.list", "")
        apt = f'Dir::Etc "{self.home}"; Dir::State::Lists "{self.home}"; Dir::Cache "{self.home}";'
        airlock.env["APT_CONFIG"] = str(self.write("apt.config", apt))
        airlock.env["NPM_CONFIG_GLOBALCONFIG"] = str(self.write("npmrc", ""))

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        return self.airlock.write(self.home / name, text)

    def pip(self, **settings):
        lines = (f"{key.replace('_', '-')} = {value}\n" for key, value in settings.items())
        self.write(".config/pip/pip.conf", "[global]\n" + "".join(lines))
