"""The Python interface: thin layers on the engine, shared with `sinknode process`."""
