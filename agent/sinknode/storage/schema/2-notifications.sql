-- Incident messages, as JSON, that await delivery to a [[notify]] destination.
CREATE TABLE notifications (id INTEGER PRIMARY KEY, destination TEXT NOT NULL, message BLOB NOT NULL);
-- The latest message of each open alert, to tell an escalation from a routine update.
CREATE TABLE open_alerts (id TEXT PRIMARY KEY, message BLOB NOT NULL) WITHOUT ROWID;
