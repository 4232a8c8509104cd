"""Real brokers, clients and agents for tests to drive."""
