import os
import re
import subprocess
import sys

from support.polling import wait_until

SINKNODE_COMMAND = [sys.executable, "-m", "sinknode"]
DATA_CLOCK_OPTIONS = ("--clock", "data", "--period", "30s")


class AgentProcess:
    """`sinknode run` in a subprocess, with its own state directory and by default no status page."""

    def __init__(self, directory, broker, *options, config="", site="default", env=None):
        directory.mkdir()
        self.state_dir = directory / "state"
        self.config = directory / "sinknode.toml"
        self.config.write_text(config)
        self.command = [*SINKNODE_COMMAND, "run", "--config", self.config, "--broker", broker.url]
        self.command += ["--site", site, "--state-dir", self.state_dir, "--listen", "off", *options]
        self.process = None
        self._env = os.environ | (env or {})
        self._log = directory / "agent.log"

    def start(self, *, wait=True):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self.command, stderr=log, env=self._env)
        if wait:
            self.wait_for_log("subscribed to")
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def read_log(self):
        """Return the log of the latest start."""
        return self._log.read_text()

    def wait_for_log(self, text, count=1):
        wait_until(lambda: self.read_log().count(text) >= count or self.process.poll() is not None)
        assert self.read_log().count(text) >= count, self.read_log()

    @property
    def page_url(self):
        return re.search(r"status page at (\S+)", self.read_log())[1]
