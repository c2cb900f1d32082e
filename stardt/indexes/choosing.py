"""What STAR options mean to an index: lists choose features; the rest must agree."""

from collections.abc import Iterable, Iterator

from stardt import names
from stardt.counting.bitmaps.building import check_unweighted
from stardt.errors import InputError
from stardt.indexes.contents import Contents
from stardt.star.patterns import Patterns
from stardt.star.resolve import StarSpec
from stardt.star.roles import ROOT


def check_plain(spec: StarSpec) -> None:
    if spec.deriving:
        raise InputError(
            f"a stored index holds only tables' own columns, so it cannot serve {spec.deriving[0]}"
        )


def check_agrees(contents: Contents, spec: StarSpec, max_bins: int | None, name: str) -> None:
    check_unweighted(spec.weight, "an index")
    check_plain(spec)
    for option, built in _disagreements(contents, spec, max_bins):
        how = f"with {option} {built}" if built else f"without {option}"
        raise InputError(
            f"the index {name} was built {how}, and cannot serve another; "
            "leave the option out, or build another index"
        )


def _disagreements(
    contents: Contents, spec: StarSpec, max_bins: int | None
) -> Iterator[tuple[str, str]]:
    """Each option that differs, with the index's own value."""
    built, root = contents.recipe.spec, contents.star.roles[ROOT].table
    schema = spec.schema
    if spec.table is not None and not _alike([spec.table], [root.name]):
        qualifier, table = names.schema_and_name(spec.table)
        schema = None if qualifier else schema
        if not _alike([qualifier or root.schema, table], [root.schema, root.name]):
            yield "--table", str(root)
    if schema is not None and not names.lookup(schema, [root.schema, built.schema or ""]):
        yield "--schema", root.schema
    if spec.key and not _alike(spec.key, contents.star.key):
        yield "--key", ",".join(contents.star.key)
    target = contents.target.expression
    same_name = spec.target and target.bare_column and _alike([spec.target], [target.text])
    for option, given, own in (
        ("--target", [spec.target] if spec.target and not same_name else [], [target.text]),
        ("--join", spec.join, built.join),
        ("--where", spec.where, built.where),
    ):
        if given and {text.strip() for text in given} != {text.strip() for text in own}:
            yield option, ", ".join(f'"{text}"' for text in own)
    if spec.lists.categorical:
        places = _patterns(contents).places
        lists = (spec.lists.categorical, built.lists.categorical)
        if places("--categorical", lists[0]) != places("--categorical", lists[1]):
            yield "--categorical", ",".join(built.lists.categorical)
    if spec.holdout not in (None, built.holdout):
        yield "--holdout", str(built.holdout or "")
    if max_bins not in (None, contents.recipe.max_bins):
        yield "--max-bins", str(contents.recipe.max_bins)


def _alike(typed: Iterable[str], known: Iterable[str]) -> bool:
    return [name.casefold() for name in typed] == [name.casefold() for name in known]


def chosen_features(contents: Contents, spec: StarSpec, name: str) -> list[int]:
    """The numbers of the index's features that the lists leave in."""
    lists, built, roles = spec.lists, contents.recipe.spec.lists, contents.star.roles
    patterns = _patterns(contents)
    numbers = {(feature.role, feature.column): f for f, feature in enumerate(contents.features)}
    dropped = patterns.excluded_roles(lists.exclude)
    places = patterns.places("--features", lists.features or ())
    places |= patterns.places("--include", lists.include)
    if lists.features is None:
        places |= numbers.keys()
    places -= patterns.places("--exclude", lists.exclude)
    places = {place for place in places if dropped.isdisjoint(roles.on_the_way([place[0]]))}

    # A column that the build was asked for and left out, plain training would leave out too.
    asked = patterns.named([*(lists.features or ()), *lists.include])
    asked -= patterns.named([*(built.features or ()), *built.include])
    for role, column in sorted(asked & places - numbers.keys()):
        if column not in contents.unvarying[role]:
            raise InputError(
                f"{contents.name_of(role, column)} is not in the index {name}; "
                "build one that includes it"
            )
    return [f for place, f in numbers.items() if place in places]


def _patterns(contents: Contents) -> Patterns:
    return Patterns(contents.star.roles, dict(enumerate(contents.columns)))
