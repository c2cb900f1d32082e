"""Long lists of categories, on an engine that would compare a value with each of their items.

A row's value is looked up once, and gets a bit for each list of its feature that holds it.
"""

from collections.abc import Callable

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.model.tree import Fitted
from stardt.sql import Expr

LONG = 8  # categories in a list
WORTH_A_LOOKUP = 500  # categories in all of a feature's long lists

Categories = tuple[str, ...]


class Listing:
    def __init__(self, model: Fitted, dialect: Dialect) -> None:
        self._model, self._dialect = model, dialect
        lists: dict[int, dict[Categories, int]] = {}
        splits = (split for tree in model.trees for split in tree.splits)
        for split in splits if dialect.scans_lists else ():
            for branch, group in enumerate(split.categories):
                if branch != split.unseen and len(group) > LONG:  # the other is never spelled out
                    own = lists.setdefault(split.feature, {})
                    own.setdefault(group, len(own))
        self._bits = {f: own for f, own in lists.items() if sum(map(len, own)) >= WORTH_A_LOOKUP}

    def columns(self, value: Callable[[int], Expr]) -> dict[str, Expr]:
        """Those that `among` reads, given each feature's value."""
        return {_name(feature): self._lookup(feature, value(feature)) for feature in self._bits}

    def among(self, feature: int, categories: Categories) -> Expr | None:
        """As IN, if the list has a bit."""
        if (bit := self._bits.get(feature, {}).get(categories)) is None:
            return None
        return sql.equal(sql.call("get_bit", sql.column(_name(feature)), bit), 1)

    def _lookup(self, feature: int, value: Expr) -> Expr:
        dialect, lists = self._dialect, self._bits[feature]
        held: dict[str, list[int]] = {}
        for categories, bit in lists.items():
            for category in categories:
                held.setdefault(category, []).append(bit)
        kind = self._model.features[feature].type
        keys = [dialect.literal(kind, category) for category in held]
        return dialect.bits_by_key(value, keys, list(held.values()), len(lists))


def _name(feature: int) -> str:
    return f"stardt_listed_{feature}"
