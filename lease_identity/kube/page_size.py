"""How many objects to ask for in one page of a LIST."""

import contextlib
from collections.abc import Iterator

from lease_identity.kube.api import ReplyTooLarge


class PageSize:
    def __init__(self, most: int) -> None:
        self.limit = self._most = most

    @contextlib.contextmanager
    def adapting(self) -> Iterator[None]:
        """If the reply is too large, this ends the block, so that a loop asks again for less."""
        try:
            yield
        except ReplyTooLarge:
            if self.limit == 1:
                raise
            self.limit = max(1, self.limit // 8)
        else:
            self.limit = min(self._most, self.limit + 1 + self.limit // 4)
