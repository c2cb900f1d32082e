"""The classes of a target, and whether it is fit to be classified."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.sql import Expr, Operand
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.values import FLOATS, NUMBERS, Kind, parse_number, to_text

MOST_CLASSES = 1000
MOST_NUMBERS_AS_CLASSES = 20
FEWEST_ROWS_TO_SUSPECT_AN_ID = 5


class Classes(Struct, frozen=True):
    """Numbers are in numeric order, and all else in code point order: false before true."""

    labels: tuple[str, ...]
    rows: tuple[int, ...]

    @staticmethod
    def of(definition: Definition, rows: Mapping[str, int]) -> Classes:
        numeric = definition.target and definition.target.type.kind in NUMBERS
        labels = sorted(rows, key=parse_number) if numeric else sorted(rows)
        return Classes(tuple(labels), tuple(rows[label] for label in labels))


def class_text(definition: Definition, value: Any) -> str:
    """The text that a model stores for a class that the driver returned."""
    if definition.target is None or definition.target.type.kind is Kind.TEXT:
        return str(value)
    kind = definition.target.type
    if kind.kind is Kind.BOOLEAN:
        return "true" if value else "false"
    return to_text(kind, value if kind.kind in FLOATS else parse_number(str(value)))


def class_code(
    definition: Definition,
    labels: Sequence[str],
    dialect: Dialect,
    codes: Sequence[Operand] = (),
) -> Expr:
    """Each row's class as its place among the labels, from 0, or as the code in that place; NULL
    if it is none of them."""
    assert definition.target
    if definition.is_regression:
        return definition.row_class(dialect)
    literals = (dialect.literal(definition.target.type, label) for label in labels)
    places = zip(literals, codes or range(len(labels)), strict=True)
    return sql.case(places, subject=definition.label(dialect))


def too_many_classes(definition: Definition) -> InputError:
    assert definition.target
    return InputError(
        f'the target "{definition.target.expression.text}" has more than {MOST_CLASSES:,} distinct '
        "values, the limit on classes; is it an id, or a measurement for --task regression?"
    )


def check_not_key(definition: Definition) -> None:
    column = definition.target and definition.target.expression.bare_column
    if column and column.role == ROOT and definition.key == (column.column,):
        raise InputError(
            f'the target "{column.column}" is the id of {definition.roles[ROOT].table}, '
            "so each row would be a class of its own"
        )


def check_classes(definition: Definition, classes: Classes, asked: bool) -> None:
    """`asked` says that the user chose classification, and did not leave it to the default."""
    assert definition.target
    count, rows = len(classes.labels), sum(classes.rows)
    blamed = f'the target "{definition.target.expression.text}"'
    if count > MOST_CLASSES:
        raise too_many_classes(definition)
    if definition.target.type.kind in NUMBERS and not asked:
        advice = "say which it is with --task regression or --task classification"
        if any(parse_number(label) % 1 for label in classes.labels):
            raise InputError(f"{blamed} has fractions; {advice}")
        if count > MOST_NUMBERS_AS_CLASSES:
            maybe_id = ", one for each row, like an id" * (count == rows)
            raise InputError(f"{blamed} has {count:,} distinct whole numbers{maybe_id}; {advice}")
    # With weights, a table of counts may well have a row for each class.
    if count == rows >= FEWEST_ROWS_TO_SUSPECT_AN_ID and not definition.weight:
        raise InputError(
            f"{blamed} has a distinct value in each of its {rows:,} rows; is it an id?"
        )
