"""The learners as the sources name them, for `export --by learner` alone. A name leaves with its last answer."""

import polars as pl

from cefrflow.store.spool import Spool
from cefrflow.store.store import Store
from cefrflow.store.table import Table


def remember_names(table: Table, names: dict[str, str], documents: Spool) -> None:
    """`names` are by their hash. One whose rows were all refused is not kept."""
    accepted = {each for some in documents for each in some.drop_nulls("content")["learner"].unique()} if names else ()
    new = sorted(names.keys() & accepted - set(table.scan().collect()["learner"])) if accepted else []
    table.append(pl.DataFrame([(each, names[each]) for each in new], pl.Schema(table.schema), orient="row"))


def learner_names(store: Store) -> dict[str, str]:
    return dict(store.learners().scan().collect().rows())


def drop_unused_names(store: Store) -> Table:
    """Names are opened first, so one that was just added has its answers in view."""
    names = store.learners()
    used = store.answers().scan().select("learner").unique()
    names.delete([names.scan().select("learner").join(used, on="learner", how="anti").collect(engine="streaming")])
    return names
