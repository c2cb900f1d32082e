"""Building, refreshing, listing and dropping stored bitmap indexes."""

from msgspec import Struct
from msgspec.structs import replace

from stardt import log
from stardt.api.star import Star, check_star
from stardt.api.training import guesser
from stardt.engines.base import Access, Engine, Tracer
from stardt.errors import InputError, StardtError
from stardt.indexes import freshness, tables
from stardt.indexes.appending import NeedsRebuild, append
from stardt.indexes.building import index_star
from stardt.indexes.contents import Contents, Recipe
from stardt.indexes.tables import IndexName
from stardt.learning.settings import Settings
from stardt.star.holdout import HoldoutSpec
from stardt.star.resolve import resolve
from stardt.star.roles import ROOT
from stardt.survey import fingerprints

DEFAULT_BINS = 255


class Index(Struct, frozen=True):
    """A description of a stored index. It holds no connection."""

    name: str
    table: str
    target: str
    rows: int
    features: list[str]
    max_bins: int
    append_key: str | None
    built: str
    as_of: str
    appended: int | None = None  # by this refresh, if it did not rebuild
    changed: bool | None = None  # whether the sources have, if that was checked
    reason: str | None = None  # how they have

    def __str__(self) -> str:
        features = log.counted(len(self.features), "feature")
        parts = [
            f"{self.name}: {self.target} in {self.table}",
            f"{log.counted(self.rows, 'row')}, {features}, {self.max_bins} bins",
            f"as of {self.as_of}",
        ]
        if self.append_key:
            parts.append(f"appends by {self.append_key}")
        if self.appended is not None:
            parts.append(f"added {log.counted(self.appended, 'row')}")
        if self.changed is not None:
            parts.append(f"changed: {self.reason}" if self.changed else "unchanged")
        return log.printable("; ".join(parts))


def build_index(
    star: Star,
    name: str,
    *,
    max_bins: int | None = None,
    append_key: str | None = None,
    holdout: float | None = None,
    holdout_by: str | None = None,
    holdout_where: str | None = None,
    seed: int = 0,
) -> Index:
    """Store a bitmap index of the star's rows as they are now, in place of any of that name."""
    check_star(star)
    Settings(max_bins=max_bins)  # which checks it
    spec = replace(star.spec, holdout=HoldoutSpec.of(holdout, holdout_by, holdout_where, seed))
    recipe = Recipe(spec, DEFAULT_BINS if max_bins is None else int(max_bins), append_key)
    new = None
    try:
        with star.session(Access.BUILD) as engine:
            index = tables.place(engine, name, star.spec.schema)
            new = None if index.info in engine.catalog.tables else index
            return _build(engine, index, recipe)
    except StardtError:
        # A new index has no table to queue for, so of two first builds the later fails to make it.
        if new is None or not _exists(star, new):
            raise
    log.remark(f"Another build made {new} meanwhile, and this one now replaces it.")
    with star.session(Access.BUILD) as engine:
        return _build(engine, tables.place(engine, name, star.spec.schema), recipe)


def refresh_index(
    source: object, name: str, *, full: bool = False, show_sql: bool | Tracer = False
) -> Index:
    """Bring an index up to date: by adding new rows if it has an append key, or by a rebuild."""
    star = Star(source, show_sql=show_sql)
    while True:
        with star.session(Access.BUILD) as engine:
            index = tables.find(engine, name)
            recipe = tables.read(engine, index).recipe
            try:
                if full or not recipe.append_key:
                    return _build(engine, index, recipe, refreshing=True)
                return _append(engine, index, recipe)
            except NeedsRebuild as reason:
                log.remark(f"Rebuilding {index}, since {reason}.")
                full = True
            except _Redefined:
                log.remark(f"Starting again, since {index} was built anew meanwhile.")


def list_indexes(
    source: object, *, check: bool = False, show_sql: bool | Tracer = False
) -> list[Index]:
    """The indexes that the role may read. `check` scans each one's sources for changes."""
    star, found = Star(source, show_sql=show_sql), []
    with star.session(Access.READ) as engine:
        indexes = tables.readable(engine)
    for index in indexes:
        with star.session(Access.READ) as engine:
            try:
                contents = tables.read(engine, index)
            except InputError as error:
                log.remark(f"Not listed: {error}.")
                continue
            found.append(
                _checked(engine, index, contents) if check else _described(index, contents)
            )
    return found


def drop_index(source: object, name: str, *, show_sql: bool | Tracer = False) -> str:
    """Drop an index, and return its full name. Models that were trained on it do not need it."""
    with Star(source, show_sql=show_sql).session(Access.WRITE) as engine:
        tables.drop(engine, index := tables.find(engine, name))
        engine.commit()
    return str(index)


class _Redefined(Exception):
    """The recipe names the tables to lock, so it is read before our turn and may be stale."""


def _read_in_turn(engine: Engine, index: IndexName, recipe: Recipe) -> Contents:
    contents = tables.read(engine, index)
    if contents.recipe != recipe:
        raise _Redefined
    return contents


def _build(engine: Engine, index: IndexName, recipe: Recipe, refreshing: bool = False) -> Index:
    claim = index.info if index.info in engine.catalog.tables else None
    made, contents = index_star(engine, recipe, claim, guesser(Settings()))
    if refreshing:
        _read_in_turn(engine, index, recipe)
    log.progress(f"Storing {index}")
    tables.replace(engine, index, made, contents)
    engine.commit()
    return _described(index, contents)


def _append(engine: Engine, index: IndexName, recipe: Recipe) -> Index:
    star, as_of = resolve(engine, recipe.spec), freshness.now()
    engine.begin(star.tables(star.used_dimensions), claim=index.info)
    old = _read_in_turn(engine, index, recipe)
    new = replace(append(engine, index, old, star), as_of=as_of)
    tables.write_info(engine, index, new)
    engine.commit()
    return replace(_described(index, new), appended=sum(new.class_rows) - sum(old.class_rows))


def _exists(star: Star, index: IndexName) -> bool:
    with star.session(Access.READ) as engine:
        return index in tables.readable(engine)


def _checked(engine: Engine, index: IndexName, contents: Contents) -> Index:
    log.progress(f"Checking the sources of {index}")
    try:
        star = resolve(engine, contents.recipe.spec)
        engine.begin([*star.tables(star.used_dimensions), index.info])
        contents = tables.read(engine, index)  # as of the snapshot that the rows are read in
        reason = freshness.reshaped(contents, star)
        if not reason:
            same = fingerprints.fingerprint(engine, contents.star, contents.features)
            reason = None if same == contents.fingerprint else "the rows differ"
    except InputError as error:
        reason = str(error)
    return replace(_described(index, contents), changed=reason is not None, reason=reason)


def _described(index: IndexName, contents: Contents) -> Index:
    return Index(
        name=str(index),
        table=str(contents.star.roles[ROOT].table),
        target=contents.target.expression.text,
        rows=sum(contents.class_rows),
        features=[contents.name_of(f.role, f.column) for f in contents.features],
        max_bins=contents.recipe.max_bins,
        append_key=contents.recipe.append_key,
        built=contents.built,
        as_of=contents.as_of,
    )
