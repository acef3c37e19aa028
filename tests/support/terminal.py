"""A pty, of which the test holds the keyboard and the screen."""

import os
import select
import shlex
import termios

from support import PATIENCE


class Terminal:
    def __init__(self, airlock):
        self.airlock = airlock
        self.master, self.slave = os.openpty()
        airlock.own(os.ttyname(self.slave))
        self.resize(24, 80)
        self.first_modes = self.modes
        self.screen = b""

    @property
    def modes(self):
        return termios.tcgetattr(self.slave)

    def start(self, *argv):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        return self.airlock.spawn(["setsid", "-c", *argv], env={"TERM": "vt220"}, **streams)

    def run(self, script):
        return self.start(*self.airlock.argv("run", "--", "sh", "-c", script))

    def line(self, script):
        """What to type at a shell to run the script in a sandbox."""
        return shlex.join(self.airlock.argv("run", "--", "sh", "-c", script))

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Waits for text, and returns what the screen got before it."""
        while text.encode() not in self.screen:
            assert select.select([self.master], [], [], PATIENCE)[0], f"only got {self.screen}"
            self.screen += os.read(self.master, 65536)
        before, _, self.screen = self.screen.partition(text.encode())
        self.airlock.check_output(before.decode(errors="replace"))
        return before.decode()

    def hang_up(self):
        os.close(self.master)
        self.master = None

    def close(self):
        os.close(self.slave)
        if self.master is not None:
            self.hang_up()
