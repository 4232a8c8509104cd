"""The state directory: one SQLite database, written by one agent."""

import fcntl
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

from sinknode.errors import CorruptDataError, InputError

FORMAT_VERSION = 2
DATABASE_NAME = "sinknode.db"
PACKAGE_DIRECTORY = Path(__file__).parents[1]
"""The scripts `schema/N-*.sql` of its subpackages bring a store from format N - 1 to format N."""

STORE_ERRORS = (sqlite3.Error, CorruptDataError, OSError)


def is_corruption(error: Exception) -> bool:
    """Return False for a full, read-only or failing disk, where the store's content is intact."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # A missing table gives SQLITE_ERROR.
    return isinstance(error, CorruptDataError) or code in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
        sqlite3.SQLITE_ERROR,
    )


def lock_directory(directory: Path) -> IO[bytes]:
    """Create `directory` and lock it until the returned file is closed or the process exits."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "lock").open("ab")
    except OSError as error:
        raise InputError(f"cannot use the state directory {directory}: {error.strerror}") from error
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise InputError(f"another agent is already running on {directory}") from None
    return lock


class Store:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / DATABASE_NAME
        self.is_new = not any(directory.glob(f"{DATABASE_NAME}*"))
        self._connect()

    def _connect(self) -> None:
        self.db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        self._inode = self.path.stat().st_ino

    def verify_file(self) -> None:
        """Raise CorruptDataError if the database file is empty, or was deleted or replaced while open."""
        if not self.path.exists() or (status := self.path.stat()).st_ino != self._inode or not status.st_size:
            raise CorruptDataError(f"{DATABASE_NAME} was truncated, deleted or replaced")

    def read_format_version(self) -> int:
        """Return the store's format, 0 for a new store. Raise InputError for a later format."""
        version: int = self.query_value("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.directory} was written by a later sinknode (format {version}, not {FORMAT_VERSION}); "
                "upgrade, or use another state directory"
            )
        return version

    def migrate(self) -> None:
        """Configure the connection, and bring a new or older store to FORMAT_VERSION in one transaction."""
        version = self.read_format_version()
        # A commit rewrites each page that it touches, so small pages reduce the wear on an SD card.
        self.db.executescript(
            "PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -256;"
        )
        scripts = "\n".join(
            path.read_text()
            for next_version in range(version + 1, FORMAT_VERSION + 1)
            for path in sorted(PACKAGE_DIRECTORY.glob(f"*/schema/{next_version}-*.sql"))
        )
        # The version is written even if it is unchanged, so that a read-only store fails here.
        self.db.executescript(f"BEGIN;\n{scripts}\nPRAGMA user_version = {FORMAT_VERSION}; COMMIT;")

    def quarantine(self) -> Path:
        """Move the database into a new subdirectory, which is returned, and create an empty one."""
        destination = self._create_quarantine_directory()
        # Moved before it is closed, because closing would checkpoint the WAL and delete it.
        for path in self.directory.glob(f"{DATABASE_NAME}*"):
            path.move_into(destination)
        self.close()
        self._connect()
        self.migrate()
        return destination

    def copy_to_quarantine(self) -> Path:
        destination = self._create_quarantine_directory()
        for path in self.directory.glob(f"{DATABASE_NAME}*"):
            path.copy_into(destination)
        # Closing the copied files has released this process's POSIX locks on them.
        self.close()
        self._connect()
        return destination

    def _create_quarantine_directory(self) -> Path:
        prefix = time.strftime("damaged-%Y%m%dT%H%M%SZ-", time.gmtime())
        return Path(tempfile.mkdtemp(prefix=prefix, dir=self.directory))

    def close(self) -> None:
        self.db.close()

    def query_value(self, query: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        row = self.db.execute(query, parameters).fetchone()
        return row[0] if row else None

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def read_subscriptions(self) -> set[str]:
        return {topic_filter for (topic_filter,) in self.db.execute("SELECT filter FROM subscriptions")}

    def add_subscriptions(self, filters: list[str]) -> None:
        self.db.executemany("INSERT OR IGNORE INTO subscriptions VALUES (?)", zip(filters))


@contextmanager
def open_store(directory: Path) -> Iterator[Store]:
    """Open the store of an agent that may be running. Its format may be older: only `run` migrates."""
    try:
        (directory / DATABASE_NAME).stat()
    except OSError as error:
        raise InputError(
            f"cannot open an agent's state in {directory}: {error.strerror}. Name it with --state-dir; "
            "under systemd it is /var/lib/sinknode or /var/lib/sinknode-SITE, and needs sudo"
        ) from error
    try:
        with closing(Store(directory)) as store:
            store.verify_file()
            store.read_format_version()
            yield store
    except (sqlite3.Error, CorruptDataError) as error:
        raise InputError(f"cannot use the store in {directory}: {error}") from error
