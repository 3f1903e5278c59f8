"""The texts that the edit is given."""

import random

from hf_apneap.data.document import Document

_ORDINARY = 2000


class Texts:
    """Each distinct personal text, and a sample of the ordinary ones. `chats` is false for a plain model."""

    def __init__(self, rng: random.Random, *, chats: bool) -> None:
        self._rng, self._chats = rng, chats
        self._seen, self._personal, self._ordinary = set[int](), list[Document](), list[Document]()

    @property
    def listed(self) -> list[Document]:
        return self._personal + self._ordinary

    def add(self, bodies: list[Document]) -> None:
        if not self._chats:
            bodies = [found for found in bodies if found.plain] or [found.as_plain() for found in bodies]
        for found in bodies:
            if (digest := hash(str(found.turns))) in self._seen:
                continue
            self._seen.add(digest)
            if found.spans:
                self._personal.append(found)
            elif len(self._ordinary) < _ORDINARY:
                self._ordinary.append(found)
            elif (place := self._rng.randrange(len(self._seen) - len(self._personal))) < _ORDINARY:
                self._ordinary[place] = found
