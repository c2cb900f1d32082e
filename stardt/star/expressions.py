"""SQL expressions that users type: a target, a filter or a weight.

The text is run as typed, since translation can change its meaning. Only its column references
are replaced, by the roles and columns that they were resolved to.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from stardt import names
from stardt.engines.catalog import Table
from stardt.engines.dialect import Dialect
from stardt.errors import InputError
from stardt.sql import Expr
from stardt.star.roles import ROOT, Roles

_WRITES = (exp.DML, exp.DDL, exp.Drop, exp.Command, exp.Into, exp.Lock, exp.Placeholder)
_CLOCK = r"(?i)\b(now|today|age|current_(date|time\w*)|localtime\w*|\w+_timestamp)\b"


@dataclass(frozen=True)
class Reference:
    start: int
    end: int
    role: int
    column: str


@dataclass(frozen=True)
class Expression:
    text: str
    dialect: str
    references: tuple[Reference, ...]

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
        return not self.bare_column and re.search(_CLOCK, self.text) is not None

    @cached_property
    def functions(self) -> set[str]:
        if self.bare_column:
            return set()
        tokens = sqlglot.tokenize(self.text, self.dialect)
        return {a.text.lower() for a, b in pairwise(tokens) if b.token_type is TokenType.L_PAREN}

    def resolved_text(self, roles: Roles) -> str:
        text = self.text
        for reference in sorted(self.references, key=lambda r: -r.start):
            column = roles.column(reference.role, reference.column).sql(self.dialect)
            text = text[: reference.start] + column + text[reference.end :]
        return text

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


class Binder:
    """Resolves the names in users' expressions against the tables of a star."""

    def __init__(self, roles: Roles, tables: Mapping[int, Table], dialect: Dialect) -> None:
        self._roles = roles
        self._tables = tables
        self._dialect = dialect.name

    def bind(self, text: str) -> Expression:
        text = text.strip()
        references = [whole] if (whole := self._whole_name(text)) else self._references(text)
        for reference in references:
            table = self._tables[reference.role]
            if not table.columns[reference.column].readable:
                raise InputError(f"you may not read {table.name}.{reference.column}")
        return Expression(text, self._dialect, tuple(references))

    def _whole_name(self, text: str) -> Reference | None:
        """A name that is the whole text needs no quotes, whatever characters it has."""
        known = {
            f"{self._roles[role].name}.{column}": (role, column)
            for role, table in self._tables.items()
            for column in table.columns
        }
        known |= {column: (ROOT, column) for column in self._tables[ROOT].columns}
        found = names.lookup(text, known)
        return None if found is None else Reference(0, len(text), *known[found])

    def _references(self, text: str) -> list[Reference]:
        references = []
        for column in parse(text, self._dialect).find_all(exp.Column):
            if not self._belongs_to_subquery(column):
                start, end = column.parts[0].meta["start"], column.parts[-1].meta["end"] + 1
                references.append(Reference(start, end, *self._resolve(column.table, column.name)))
        return sorted(set(references), key=lambda reference: reference.start)

    def _belongs_to_subquery(self, column: exp.Column) -> bool:
        query = column.find_ancestor(exp.Select)
        if query is None:
            return False
        sources = column.root().find_all(exp.Table, exp.Subquery, exp.Lateral, exp.Values)
        own = {source.alias_or_name.casefold() for source in sources}
        if column.table:
            return column.table.casefold() in own
        return query.args.get("from_") is not None

    def _resolve(self, qualifier: str, name: str) -> tuple[int, str]:
        if qualifier:
            known = {self._roles[role].name: [role] for role in self._tables}
            for role, table in self._tables.items():
                if role not in known.setdefault(table.name.name, []) and (
                    table.name.name not in (other.name for other in self._roles)
                ):
                    known[table.name.name].append(role)
            roles = known[names.find(qualifier, known, "table", "the star")]
        else:
            roles = list(self._tables)
        matches = [
            (role, found)
            for role in roles
            if (found := names.lookup(name, self._tables[role].columns)) is not None
        ]
        if not matches:
            columns = [column for role in roles for column in self._tables[role].columns]
            raise names.unknown(name, columns, "column", qualifier or "the star")
        if len(matches) > 1 and matches[0][0] != ROOT:
            choices = " or ".join(f"{self._roles[role].name}.{found}" for role, found in matches)
            raise InputError(f'"{name}" is ambiguous; write {choices}')
        return matches[0]
