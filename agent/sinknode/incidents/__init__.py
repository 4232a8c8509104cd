"""Incident logic: from readings and model outputs to event, fault and limit messages with a severity."""
