"""The bundled models, loaded once for all tests."""

from functools import cache

from sinknode.models import Models

load_bundled_models = cache(Models.load)
