"""Public, synthetic and user data sets."""
