-- The scope that owns each series name, in order of first report. `entry` is JSON: [[source, node, quantity], scope].
CREATE TABLE scope_owners (id INTEGER PRIMARY KEY, entry BLOB NOT NULL);
