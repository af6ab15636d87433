"""The parts of the learners' names, as keyed hashes. They outlive `forget`, to keep a name out of classmates' texts."""

from collections.abc import Collection

import polars as pl

from cefrflow.pseudonyms.learners import Learners
from cefrflow.store.store import Store
from cefrflow.store.table import retrying


def remember_parts(store: Store, parts: Collection[str]) -> None:
    def transaction() -> None:
        table = store.name_parts()
        if new := sorted(set(parts).difference(table.scan().collect()["part"])):
            # The first may come after their texts, as when a store is upgraded.
            revision = store.answers().greatest("arrival") + 1 if table.height else 0
            numbers = range(table.height, table.height + len(new))
            table.append(pl.DataFrame({"part": new, "number": numbers, "revision": revision}))

    if parts:
        retrying(transaction)


def known_learners(store: Store) -> Learners:
    """With their parts in the order that they came."""
    return Learners(
        dict(store.name_parts().scan().sort("number").select("part", "revision").collect().rows()), store.secret
    )
