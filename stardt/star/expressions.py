"""SQL expressions that users type: a target, a filter or a weight.

The text is run as typed, since translation can change its meaning. Only its column references
are replaced, by the roles and columns that they were resolved to.
"""

import re
from functools import cached_property
from itertools import pairwise

import sqlglot
from msgspec import Struct
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from stardt import sql
from stardt.engines.catalog import TableName
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.sql import Expr
from stardt.star import ROOT
lazy from stardt.star.roles import Roles

_WRITES = (exp.DML, exp.DDL, exp.Drop, exp.Command, exp.Into, exp.Lock, exp.Placeholder)


class Reference(Struct, frozen=True):
    start: int
    end: int
    role: int
    column: str


class Expression(Struct, frozen=True, dict=True):
    text: str
    dialect: str
    references: tuple[Reference, ...]

    @staticmethod
    def of_column(name: str, dialect: str) -> Expression:
        """A column of the root."""
        return Expression(name, dialect, (Reference(0, len(name), ROOT, name),))

    @property
    def roles(self) -> set[int]:
        return {reference.role for reference in self.references}

    @property
    def bare_column(self) -> Reference | None:
        whole = (
            r
            for r in self.references
            if not (self.text[: r.start] + self.text[r.end :]).strip("() ")
        )
        return next(whole, None)

    @property
    def reads_clock(self) -> bool:
        return not self.bare_column and re.search(sql.READS_CLOCK, self.text) is not None

    @property
    def drifts(self) -> bool:
        """Whether its value for a row may change though the row does not."""
        if self.bare_column:
            return False
        return self.reads_clock or parse(self.text, self.dialect).find(exp.Select) is not None

    @property
    def spans_rows(self) -> bool:
        """Whether it has an aggregate or a window that is not a subquery's own."""
        if self.bare_column:
            return False
        calls = parse(self.text, self.dialect).find_all(exp.AggFunc, exp.Window)
        return any(not call.find_ancestor(exp.Select) for call in calls)

    @cached_property
    def functions(self) -> set[str]:
        if self.bare_column:
            return set()
        tokens = sqlglot.tokenize(self.text, self.dialect)
        return {a.text.lower() for a, b in pairwise(tokens) if b.token_type is TokenType.L_PAREN}

    @property
    def tables(self) -> set[TableName]:
        """Those that its subqueries read. The schema is "" where it names none."""
        if self.bare_column:
            return set()
        tree, dialect = parse(self.text, self.dialect), sqlglot.Dialect.get_or_raise(self.dialect)
        for identifier in tree.find_all(exp.Identifier):
            dialect.normalize_identifier(identifier)
        named = {
            TableName(table.db, table.name) for table in tree.find_all(exp.Table) if table.name
        }
        return named - {TableName("", query.alias) for query in tree.find_all(exp.CTE)}

    def resolved_text(self, roles: Roles) -> str:
        text = self.text
        for reference in sorted(self.references, key=lambda r: -r.start):
            column = roles.column(reference.role, reference.column).sql(self.dialect)
            text = text[: reference.start] + column + text[reference.end :]
        return text

    def words(self, roles: Roles) -> list[str]:
        """The same for texts that differ only in spacing, comments or the case of keywords."""
        quoted = (TokenType.STRING, TokenType.IDENTIFIER)
        tokens = sqlglot.tokenize(self.resolved_text(roles), self.dialect)
        return [t.text if t.token_type in quoted else t.text.lower() for t in tokens]

    def sql(self, roles: Roles, dialect: Dialect) -> Expr:
        text = self.resolved_text(roles)
        if dialect.name != self.dialect:
            return exp.Paren(this=parse(text, self.dialect))
        return exp.Paren(this=exp.Var(this=text + "\n" * ("--" in text)))  # a comment may end it


def parse(text: str, dialect: str) -> Expr:
    """Parse text that must be one expression that only reads."""
    try:
        statements = sqlglot.Dialect.get_or_raise(dialect).parse_into(exp.Condition, text)
    except SqlglotError as error:
        raise InputError(f"{text!r} is not a SQL expression") from error
    tree = statements[0]
    ended = any(t.token_type is TokenType.SEMICOLON for t in sqlglot.tokenize(text, dialect))
    if tree is None or ended or tree.find(*_WRITES):
        raise InputError(f"{text!r} is not one read-only SQL expression")
    return tree


def parse_type(text: str, dialect: str) -> Expr:
    # Only inside a cast does sqlglot read the name of a user's own type, such as an enum.
    cast = parse(f"CAST(NULL AS {text})", dialect)
    if not isinstance(cast, exp.Cast) or not isinstance(cast.this, exp.Null):
        raise InputError(f"{text!r} is not a SQL type")
    return cast.to
