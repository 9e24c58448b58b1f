"""Lists that come in pages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from ._encoding import Fields, decode
from ._transport import Transport

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    data: list[T]
    #: The `cursor` of the next page, if there is one.
    next_cursor: str | None


class Listing(Generic[T]):
    """A list that fetches its pages as a loop reaches them."""

    def __init__(self, api: Transport, model: type[T], path: str, query: Fields) -> None:
        self._api, self._model, self._path, self._query = api, model, path, query

    def page(self) -> Page[T]:
        """One page: the first, or the one at the list's `cursor`."""
        return self._fetch(self._query)

    def __iter__(self) -> Iterator[T]:
        page = self.page()
        yield from page.data
        while page.next_cursor:
            page = self._fetch({**self._query, "cursor": page.next_cursor})
            yield from page.data

    def _fetch(self, query: Fields) -> Page[T]:
        answer = self._api.get(dict, self._path, query)
        return Page([decode(self._model, item) for item in answer["data"]], answer.get("nextCursor"))
