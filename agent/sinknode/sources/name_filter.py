"""A source's lists and aliases, applied to the names in a payload."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from sinknode.names import MAX_NAME_LENGTH, normalize_keys, normalize_name, validate_name
from sinknode.sources.config import SourceConfig

STATE_SUFFIX = ".state"
# Above the default `max_series`: nodes report in turn, so a smaller LRU cache would miss every time.
MAX_CACHED_NAME_COUNT = 65_536


def compile_globs(patterns: Iterable[str]) -> Callable[[str], object]:
    """Return a predicate that matches any of the shell-style `patterns`, in any case and normal form."""
    expression = "|".join(fnmatch.translate(normalize_name(pattern)) for pattern in patterns)
    match = re.compile(expression or "(?!)", re.IGNORECASE).match
    return lambda name: match(normalize_name(name))


class NameFilter:
    """`resolve_*` return the output name, or None if it is excluded. An invalid name raises ValueError."""

    def __init__(self, source: SourceConfig) -> None:
        self._renames = normalize_keys(source.rename)
        self._is_listed_node = compile_globs(source.only_nodes)
        self._is_ignored_node = compile_globs(source.ignore_nodes)
        self._is_listed, self._is_included = compile_globs(source.only), compile_globs(source.include)
        self.is_ignored = lru_cache(maxsize=4096)(compile_globs(source.ignore))
        self._is_passthrough = compile_globs(source.passthrough)
        self._aliases = [(compile_globs([pattern]), alias) for pattern, alias in source.aliases.items()]
        self.resolve_node = lru_cache(MAX_CACHED_NAME_COUNT)(self._resolve_node)
        self.resolve_quantity = lru_cache(maxsize=4096)(self._resolve_quantity)
        self.resolve_switch = lru_cache(maxsize=1024)(self._resolve_switch)

    def _resolve_node(self, raw_name: str) -> str | None:
        raw_name = validate_name(raw_name)
        name = next((alias for matches, alias in self._aliases if matches(raw_name)), raw_name)
        if self._is_ignored_node(raw_name) or self._is_ignored_node(name):
            return None
        return name if self._is_listed_node(raw_name) or self._is_listed_node(name) else None

    def _resolve_quantity(self, raw_name: str) -> str | None:
        # An overlong name must raise even if excluded: errors are not cached, so a flood takes no memory.
        is_excluded = len(raw_name) <= MAX_NAME_LENGTH and (
            self.is_ignored(raw_name) or not self._is_listed(raw_name)
        )
        if is_excluded and not self._is_included(raw_name):
            return None
        return validate_name(self._renames.get(normalize_name(raw_name), raw_name))

    def _resolve_switch(self, quantity: str) -> str:
        """Return a name that matches `passthrough`, since the engine selects passthrough series by name."""
        return quantity if self._is_passthrough(quantity) else validate_name(quantity + STATE_SUFFIX)
