"""A real store, history, monitor and API, fed with outputs directly instead of by an engine."""

import json

from sinknode.engine.settings import Settings
from sinknode.history.store import History
from sinknode.status.api import StatusApi
from sinknode.status.monitor import Monitor
from sinknode.status.report import record_report
from sinknode.storage.database import Store
from support.outputs import make_service_status


class StatusSite:
    """A second instance on the same `directory` simulates a restart of the agent."""

    def __init__(self, directory, settings=None, *, retention_seconds=7 * 86400, max_bytes=1e9):
        self.store = Store(directory)
        self.store.migrate()
        self.store.db.execute("PRAGMA synchronous = OFF")
        self.history = History(self.store.path, retention_seconds, max_bytes)
        self.monitor = Monitor("barn", settings or Settings())
        self.monitor.restore_counts(self.history)
        self.service_status = make_service_status()
        self.api = StatusApi(self.monitor, self.history, lambda: self.service_status)

    def commit(self, *outputs, flush=False, uptime=0.0):
        with self.store.begin_transaction():
            self.history.save_outputs(self.store.db, list(outputs), uptime, flush=flush)
        self.history.confirm_save()
        for output in outputs:
            self.monitor.observe_output(output)

    def get_json(self, target):
        return json.loads(self.api.build_response(target).body)

    def get_node_rows(self):
        return {node.name: node for node in self.monitor.build_overview().nodes}

    def close(self):
        self.store.close()


def write_report(path, outputs, settings=None, title="trace"):
    with record_report(title, settings or Settings()) as recorder:
        for output in outputs:
            recorder.observe_output(output)
        recorder.write_file(path)
    return path
