"""Stores names for expressions. Every shard has them all."""

from dbimport.common.names import Path
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs.matching import no_match
from dbimport.series.functions import Type
from dbimport.series.terms import Binder
from dbimport.store import catalog
from dbimport.store.read import annotations, snapshot


def define(db: Path, name: str | None, expression: str | None, remove: bool) -> dict[str, str]:
    """Returns the definitions afterwards."""
    if name is None and expression is None and not remove:
        with snapshot.take(db) as state:
            return annotations.definitions(state)
    if not name or name != name.strip() or (expression is None) != remove:
        raise UsageError("Give a name and an expression, or a name and --remove.")
    with snapshot.editing(db, only_renames=True) as state:
        binder = Binder(state, state.runs())
        usable = binder.usable_definitions()
        if expression is not None:
            binder.definitions[name] = expression.strip()
            binder.single(name, Type.EITHER)
        elif binder.definitions.pop(name, None) is None:
            raise NoMatchError(no_match("definition", name, binder.definitions))
        if broken := usable.keys() - binder.usable_definitions().keys() - {name}:
            raise UsageError(f"Nothing was changed, since that would break the definition of {min(broken)!r}.")
        for connection in state.connections:
            catalog.set_definitions(connection, binder.definitions)
    return dict(sorted(binder.definitions.items()))
