"""A prefix is the rows of one node whose code for one feature begins with given bits."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from stardt.counts import Flags, Integers


class Prefixes(Struct, frozen=True, eq=False):
    node: Integers
    feature: Integers
    length: Integers  # bits
    value: Integers

    @staticmethod
    def listed(rows: Iterable[Sequence[int]]) -> Prefixes:
        return Prefixes(*np.array(list(rows), np.int64).reshape(-1, 4).T)

    def __len__(self) -> int:
        return len(self.node)

    def __add__(self, more: Prefixes) -> Prefixes:
        return Prefixes(*map(np.append, astuple(self), astuple(more), strict=True))

    def take(self, index: Integers | Flags) -> Prefixes:
        return Prefixes(*(column[index] for column in astuple(self)))

    def at_each(self, nodes: Integers) -> Prefixes:
        others = (np.tile(column, len(nodes)) for column in astuple(self)[1:])
        return Prefixes(np.repeat(nodes, len(self)), *others)

    def extended(self, digits: Integers, width: int) -> Prefixes:
        return Prefixes(
            self.node, self.feature, self.length + width, (self.value << width) + digits
        )

    def cut_to(self, length: Integers) -> Prefixes:
        """None may be longer than it was."""
        return Prefixes(self.node, self.feature, length, self.value >> (self.length - length))

    def without_repeats(self) -> Prefixes:
        """Equal ones must be neighbours."""
        return self.take(np.diff(astuple(self), prepend=-1).any(axis=0))
