"""What an index knows besides its bits. The fields are the stored format: see docs/indexes.md."""

import json

import numpy as np
from msgspec import Struct, convert, to_builtins

from stardt.errors import InputError
from stardt.model.file import checksum
from stardt.model.validity import check_stored_sql
from stardt.star.checks import Gaps
from stardt.star.definition import Definition, Target
from stardt.star.resolve import StarSpec
from stardt.values import FLOATS, ColumnType, Kind, Number, parse_number, to_text

FORMAT = "stardt-index"
VERSION = 1


class Recipe(Struct, frozen=True):
    """What a rebuild repeats."""

    spec: StarSpec
    max_bins: int
    append_key: str | None


class IndexedFeature(Struct, frozen=True):
    """Values are listed by code, from 1. Those of an ordered type are `number_text`."""

    role: int
    column: str
    type: ColumnType
    categorical: bool
    width: int
    low: tuple[str, ...]  # each category, or the least value in each bin
    high: tuple[str, ...]  # the greatest value in each bin


class Watermark(Struct, frozen=True):
    """How far the append key had got."""

    type: ColumnType
    last: str
    rows: int  # of the root, whose key was the last or NULL


class Contents(Struct, frozen=True):
    recipe: Recipe
    dialect: str
    star: Definition
    columns: tuple[tuple[str, ...], ...]  # all that each role has, for lists to be matched against
    unvarying: tuple[tuple[str, ...], ...]  # of those, the ones with nothing to learn from
    features: tuple[IndexedFeature, ...]
    classes: tuple[str, ...]  # by label
    class_rows: tuple[int, ...]
    unlabelled: int
    gaps: tuple[Gaps, ...]  # of each role
    places: int  # rows in the bitmaps, where one may stand for several
    chunks: int
    fingerprint: str
    watermark: Watermark | None
    built: str
    as_of: str

    @property
    def target(self) -> Target:
        assert self.star.target
        return self.star.target

    @property
    def dimensions(self) -> list[int]:
        holders = {feature.role for feature in self.features}
        return self.star.roles.on_the_way(holders | self.star.expression_roles)

    def name_of(self, role: int, column: str) -> str:
        return f"{self.star.roles[role].name}.{column}"


def number(kind: ColumnType, text: str) -> Number:
    """The value of a `number_text`, or of the database's `exact_number`."""
    if kind.kind is Kind.FLOAT32:
        return float(np.float32(text))
    return float(text) if kind.kind in FLOATS else parse_number(text)


def number_text(kind: ColumnType, value: Number) -> str:
    """An ordered value in its natural unit, with no digit lost."""
    return to_text(kind if kind.kind in FLOATS else ColumnType(Kind.DECIMAL), value)


def to_json(contents: Contents) -> str:
    body = to_builtins(contents)
    document = {"format": FORMAT, "version": VERSION, "sha256": checksum(body), "index": body}
    return json.dumps(document, separators=(",", ":"))


def from_json(text: str, name: str) -> Contents:
    try:
        document = json.loads(text)
        if document["version"] > VERSION:
            raise InputError(
                f"the index {name} has format version {document['version']}, and this stardt "
                f"reads version {VERSION}; a newer index needs a newer stardt"
            )
        if document["sha256"] != checksum(document["index"]):
            raise ValueError("its checksum does not match")
        contents = convert(document["index"], Contents)
        check_stored_sql(contents.star, contents.dialect)
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(name, str(error)) from error
    return contents


def damaged(name: str, reason: str) -> InputError:
    return InputError(f"the index {name} was edited or damaged ({reason}); build it again")
