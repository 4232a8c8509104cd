"""The `commands` table, through which `sinknode node` reaches the agent."""

from sinknode.serialization import pack, unpack
from sinknode.storage.database import Store
from sinknode.storage.journal import NodeCommand

RETAINED_COMMAND_COUNT = 100


class CommandQueue:
    def __init__(self, store: Store) -> None:
        self._store = store

    def enqueue(self, command: NodeCommand) -> int:
        """Return the id under which the agent will write its response."""
        query = "INSERT INTO commands (command) VALUES (?)"
        return int(self._store.db.execute(query, (pack(command),)).lastrowid or 0)

    def read_pending(self) -> dict[int, NodeCommand]:
        rows = self._store.db.execute("SELECT id, command FROM commands WHERE answer IS NULL ORDER BY id")
        return {command_id: unpack(blob, NodeCommand) for command_id, blob in rows}

    def write_response(self, command_id: int, error_message: str) -> None:
        self._store.db.execute("UPDATE commands SET answer = ? WHERE id = ?", (error_message, command_id))
        self._store.db.execute("DELETE FROM commands WHERE id < ?", (command_id - RETAINED_COMMAND_COUNT,))

    def read_response(self, command_id: int) -> str | None:
        """Return None until the agent has executed the command, then its error message, empty on success."""
        response: str | None = self._store.query_value("SELECT answer FROM commands WHERE id = ?", command_id)
        return response
