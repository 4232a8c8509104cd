import getpass
import os
import shutil
import subprocess

from support.polling import find_free_port, wait_until

# Debian puts it in /usr/sbin, which is not on an ordinary user's PATH.
MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin:/usr/local/sbin")


class Mosquitto:
    """A broker on a free loopback port. It keeps its sessions across `restart`."""

    def __init__(self, directory, *settings):
        directory.mkdir()
        self.port = find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = directory / "mosquitto.conf"
        self._log = directory / "mosquitto.log"
        self._process = None
        self.configure(*settings)

    def configure(self, *settings):
        defaults = {
            "user": getpass.getuser(),
            "persistence": "true",
            "persistence_location": f"{self.config.parent}/",
            "max_queued_messages": 1_000_000,
            "listener": f"{self.port} 127.0.0.1",
            "allow_anonymous": "true",
        }
        overridden = {setting.split()[0] for setting in settings}
        lines = [f"{key} {value}" for key, value in defaults.items() if key not in overridden]
        self.config.write_text("\n".join([*lines, *settings, ""]))

    def start(self):
        with self._log.open("w") as log:
            self._process = subprocess.Popen([MOSQUITTO, "-c", self.config], stderr=log)
        wait_until(lambda: " running" in self.read_log() or self._process.poll() is not None)
        assert self._process.poll() is None, self.read_log()
        return self

    def stop(self):
        # Mosquitto misses a signal that comes just as it starts.
        if self._process:
            wait_until(lambda: self._process.terminate() or self._process.poll() is not None)

    def restart(self):
        self.stop()
        self.start()

    def read_log(self):
        return self._log.read_text()
