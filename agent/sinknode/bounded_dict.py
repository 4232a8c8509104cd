"""A dictionary with a size limit."""

from collections import OrderedDict


class BoundedDict[Key, Value](OrderedDict[Key, Value]):
    """Evicts the least recently assigned key when it exceeds `max_size` keys."""

    def __init__(self, max_size: int) -> None:
        super().__init__()
        self._max_size = max_size

    def __setitem__(self, key: Key, value: Value) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._max_size:
            self.popitem(last=False)
