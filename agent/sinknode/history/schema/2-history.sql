-- `uptime` is the journal's clock. Rows expire by it, so that a step of the wall clock deletes nothing.
CREATE TABLE value_chunks (
    id INTEGER PRIMARY KEY,
    uptime REAL NOT NULL,
    first_node TEXT NOT NULL,
    last_node TEXT NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    point_count INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX value_chunks_by_time ON value_chunks (start_time, end_time, first_node, last_node);

-- `end_time` is infinity while the incident is open. `record` is an IncidentSummary as JSON.
CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    uptime REAL NOT NULL,
    kind TEXT NOT NULL,
    severity TEXT NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX incidents_by_severity ON incidents (severity, end_time, start_time);
