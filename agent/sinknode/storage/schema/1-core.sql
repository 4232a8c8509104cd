-- `uptime` counts the seconds that agents have run on this store. Unlike the wall clock, it never steps.
CREATE TABLE journal (id INTEGER PRIMARY KEY, uptime REAL NOT NULL, entries BLOB NOT NULL);

-- `engine` includes every journal row up to `journal_id`. `additions` is the gateway's own state.
CREATE TABLE snapshot (
    id INTEGER PRIMARY KEY, journal_id INTEGER NOT NULL, additions BLOB NOT NULL, engine BLOB NOT NULL
);

-- `parcel` is a batch of `count` MQTT messages. `events` is 1 for incident messages, which are evicted last.
CREATE TABLE outbox (id INTEGER PRIMARY KEY, events INT NOT NULL, count INT NOT NULL, parcel BLOB NOT NULL);

-- `answer` is NULL until the agent has executed the command, then its error message or ''.
CREATE TABLE commands (id INTEGER PRIMARY KEY AUTOINCREMENT, command BLOB NOT NULL, answer TEXT);

CREATE TABLE subscriptions (filter TEXT PRIMARY KEY) WITHOUT ROWID;
