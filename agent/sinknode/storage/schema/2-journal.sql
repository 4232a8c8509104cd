-- The wall time up to which the agent had received everything that was published. NULL if it is unknown.
ALTER TABLE journal ADD COLUMN live_time REAL;
