"""Short constructors for sqlglot trees.

sqlglot's own builders parse strings and copy their arguments. These do neither: a name is always
a quoted identifier, and a tree of thousands of nodes is built in linear time. Functions and types
are opaque to sqlglot, so it never rewrites them into something that means nearly the same.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from sqlglot import exp

Expr = exp.Expr
Operand = Expr | int

READS_CLOCK = r"(?i)\b(now|today|age(?=\s*\()|current_(date|time\w*)|localtime\w*|\w+_timestamp)\b"
SETS_IN_A_PASS = 32  # each group's row is as wide as all the sets together


def name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)


def column(text: str, table: str | None = None) -> Expr:
    return exp.Column(this=name(text), table=name(table) if table else None)


def table(text: str, schema: str | None = None, alias: str | None = None) -> exp.Table:
    return exp.Table(
        this=name(text),
        db=name(schema) if schema else None,
        alias=exp.TableAlias(this=name(alias)) if alias else None,
    )


def string(text: str) -> Expr:
    return exp.Literal(this=text, is_string=True)


def value(operand: Operand) -> Expr:
    if isinstance(operand, Expr):
        return operand
    literal = exp.Literal(this=str(abs(int(operand))), is_string=False)
    # Bare, a negative number after a minus sign would open a comment.
    return exp.Paren(this=exp.Neg(this=literal)) if operand < 0 else literal


def _inner(operand: Operand) -> Expr:
    tree = value(operand)
    return exp.Paren(this=tree) if isinstance(tree, exp.Binary | exp.Predicate | exp.Not) else tree


def _binary(kind: type[Expr], left: Operand, right: Operand) -> Expr:
    return kind(this=_inner(left), expression=_inner(right))


add = partial(_binary, exp.Add)
subtract = partial(_binary, exp.Sub)
multiply = partial(_binary, exp.Mul)
equal = partial(_binary, exp.EQ)
less = partial(_binary, exp.LT)
at_most = partial(_binary, exp.LTE)
greater = partial(_binary, exp.GT)
at_least = partial(_binary, exp.GTE)
bit_and = partial(_binary, exp.BitwiseAnd)
bit_or = partial(_binary, exp.BitwiseOr)
bit_xor = partial(_binary, exp.BitwiseXor)
remainder = partial(_binary, exp.Mod)
shift_left = partial(_binary, exp.BitwiseLeftShift)
shift_right = partial(_binary, exp.BitwiseRightShift)


def divide(dividend: Expr, divisor: Operand) -> Expr:
    """Of a double."""
    return exp.Div(this=_inner(dividend), expression=_inner(divisor), typed=True)


def added(terms: Sequence[Operand]) -> Expr:
    """A sum in a fixed order, and shallow, since engines limit the depth of an expression."""
    half = len(terms) // 2
    return add(added(terms[:half]), added(terms[half:])) if half else value(terms[0])


def bit_not(operand: Expr) -> Expr:
    return exp.Paren(this=exp.BitwiseNot(this=_inner(operand)))


def has_bit(number: Expr, place: int) -> Expr:
    return greater(bit_and(number, 1 << place), 0)


def between(operand: Expr, least: Operand, most: Operand) -> Expr:
    return exp.Between(this=_inner(operand), low=value(least), high=value(most))


def is_null(operand: Expr) -> Expr:
    return exp.Is(this=_inner(operand), expression=exp.Null())


def not_null(operand: Expr) -> Expr:
    return negate(is_null(operand))


def negate(condition: Expr) -> Expr:
    return exp.Not(this=_inner(condition))


def one_of(operand: Expr, choices: Sequence[Operand]) -> Expr:
    if len(choices) <= 1:
        return equal(operand, choices[0]) if choices else exp.false()
    return exp.In(this=_inner(operand), expressions=[value(choice) for choice in choices])


def _connect(kind: type[Expr], conditions: Iterable[Expr | None], empty: bool) -> Expr:
    def balanced(parts: list[Expr]) -> Expr:  # engines limit the depth of an expression
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        return kind(this=balanced(parts[:half]), expression=balanced(parts[half:]))

    parts = [part for part in conditions if part is not None]
    if len(parts) <= 1:
        return parts[0] if parts else exp.Boolean(this=empty)
    return balanced([exp.Paren(this=p) if isinstance(p, exp.Connector) else p for p in parts])


def all_of(conditions: Iterable[Expr | None]) -> Expr:
    return _connect(exp.And, conditions, empty=True)


def any_of(conditions: Iterable[Expr | None]) -> Expr:
    return _connect(exp.Or, conditions, empty=False)


def call(function: str, *arguments: Operand) -> Expr:
    return exp.Anonymous(this=function, expressions=[value(a) for a in arguments])


def coalesce(*operands: Operand) -> Expr:
    return call("coalesce", *operands) if len(operands) > 1 else value(operands[0])


def count(where: Expr | None = None) -> Expr:
    rows = call("count", exp.Star())
    return rows if where is None else exp.Filter(this=rows, expression=exp.Where(this=where))


def total(operand: Operand) -> Expr:
    """A sum of integers that stays a 64-bit integer."""
    return cast(call("sum", operand), "bigint")


def cast(operand: Operand, type_name: str) -> Expr:
    to = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=type_name)
    return exp.Cast(this=value(operand), to=to)


def case(
    branches: Iterable[tuple[Operand, Operand]],
    default: Operand | None = None,
    subject: Expr | None = None,
) -> Expr:
    ifs = [exp.If(this=value(when), true=value(then)) for when, then in branches]
    if not ifs:
        return exp.Null() if default is None else value(default)
    return exp.Case(this=subject, ifs=ifs, default=None if default is None else value(default))


def bisect(outcomes: Sequence[Operand], is_before: Callable[[int], Expr]) -> Expr:
    """A binary search as nested CASE. `is_before(i)` tests for an outcome earlier than i."""

    def between(first: int, end: int) -> Expr:
        branches = []
        while end - first > 1:
            middle = (first + end) // 2
            branches.append((is_before(middle), between(first, middle)))
            first = middle
        return case(branches, outcomes[first])

    return between(0, len(outcomes))


def item(array: Expr, place: Operand) -> Expr:
    """Places count from 1."""
    whole = array if isinstance(array, exp.Column) else exp.Paren(this=array)
    return exp.Bracket(this=whole, expressions=[value(place)], offset=1)


def items(array: Expr, first: Operand, last: Operand | None = None) -> Expr:
    return item(array, exp.Slice(this=value(first), expression=last and value(last)))


def sorted_array(column: Expr, distinct: bool = False) -> Expr:
    """An aggregate of the values that are not NULL."""
    listed = exp.Distinct(expressions=[column]) if distinct else column
    return exp.Filter(
        this=call("array_agg", exp.Order(this=listed, expressions=[column])),
        expression=exp.Where(this=not_null(column)),
    )


def each(operands: Iterable[Operand]) -> Expr:
    """A column that repeats its row for each of the operands."""
    return call("unnest", exp.Array(expressions=[value(operand) for operand in operands]))


def window(function: Expr, by: Sequence[Expr] = (), *order: Expr) -> Expr:
    ordering = exp.Order(expressions=list(order)) if order else None
    return exp.Window(this=function, partition_by=list(by), order=ordering, over="OVER")


def subquery(query: Expr, alias: str | None = None) -> Expr:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=name(alias)) if alias else None)


def left_join(source: Expr, on: Expr) -> exp.Join:
    return exp.Join(this=source, side="LEFT", on=on)


def join(source: Expr, on: Expr) -> exp.Join:
    return exp.Join(this=source, on=on)


def select(
    columns: Mapping[str, Operand] | Iterable[Operand],
    source: Expr | None = None,
    *,
    joins: Iterable[exp.Join] = (),
    where: Expr | None = None,
    group: Sequence[Operand] = (),
    having: Expr | None = None,
    limit: int | None = None,
) -> exp.Select:
    if isinstance(columns, Mapping):
        items: list[Expr] = [_named(value(v), k) for k, v in columns.items()]
    else:
        items = [value(item) for item in columns]
    if isinstance(source, exp.Select | exp.Union):
        source = subquery(source, "t")
    return exp.Select(
        expressions=items,
        from_=None if source is None else exp.From(this=source),
        joins=list(joins) or None,
        where=None if where is None or where == exp.true() else exp.Where(this=where),
        group=exp.Group(expressions=[value(key) for key in group]) if group else None,
        having=None if having is None else exp.Having(this=having),
        limit=None if limit is None else exp.Limit(expression=value(limit)),
    )


def update(target: Expr, columns: Mapping[str, Expr], join: exp.Join | None = None) -> Expr:
    """With a join, only the rows that it matches are changed."""
    return exp.Update(
        this=target,
        expressions=[exp.EQ(this=column(k), expression=v) for k, v in columns.items()],
        from_=join and exp.From(this=join.this),
        where=join and exp.Where(this=join.args["on"]),
    )


def _named(tree: Expr, text: str) -> Expr:
    has_name = isinstance(tree, exp.Column) and tree.name == text
    return tree if has_name else exp.Alias(this=tree, alias=name(text))


def columns(names: Iterable[str], table: str | None = None) -> dict[str, Expr]:
    return {text: column(text, table) for text in names}


def columns_in(trees: Iterable[Expr]) -> dict[str, Expr]:
    return columns(found.name for tree in trees for found in tree.find_all(exp.Column))


def placed(number: Expr, place: Operand, places: int) -> Expr:
    """One number for a pair, which `divmod` by `places` takes apart."""
    return add(multiply(cast(number, "bigint"), places), place)


def union_all(queries: Sequence[Expr]) -> Expr:
    if len(queries) == 1:
        return queries[0]
    half = len(queries) // 2
    left, right = union_all(queries[:half]), union_all(queries[half:])
    return exp.Union(this=subquery(left), expression=subquery(right), distinct=False)


def with_stored(alias: str, stored: Expr, query: Expr) -> exp.Select:
    """A query that reads another several times, by an alias."""
    whole = select([everything()], query)
    return whole.with_(name(alias), stored, materialized=True, copy=False)


def walled(query: exp.Select) -> exp.Select:
    """OFFSET 0, which keeps a planner from merging the query into the one around it."""
    query.set("offset", exp.Offset(expression=value(0)))
    return query


def each_of(keys: Iterable[Expr]) -> list[Expr]:
    """A GROUP BY clause that groups by each key apart, in one pass."""
    return [exp.GroupingSets(expressions=list(keys))]


def values(rows: Iterable[Sequence[Operand]], alias: str, names: Iterable[str]) -> Expr:
    return exp.Values(
        expressions=[exp.Tuple(expressions=[value(item) for item in row]) for row in rows],
        alias=exp.TableAlias(this=name(alias), columns=[name(text) for text in names]),
    )


def everything() -> Expr:
    return exp.Star()


def chunks[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Cut a list that is too long for one statement."""
    return [items[start : start + size] for start in range(0, len(items), size)]
