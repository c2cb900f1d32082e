"""SQL expressions that users type: a target, a filter or a weight.

The text is run as typed, since translation can change its meaning. Only its column references
are replaced, by the roles and columns that they were resolved to.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise

import sqlglot
from msgspec import Struct
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from stardt import names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Table, TableName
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


class Binder:
    """Resolves the names in users' expressions against the tables of a star."""

    def __init__(self, roles: Roles, tables: Mapping[int, Table], engine: Engine) -> None:
        self._roles = roles
        self._tables = tables
        self._catalog = engine.catalog
        self._dialect = engine.dialect.name
        self._described = {table.name: table for table in tables.values()}

    def bind(self, text: str) -> Expression:
        text = self._catalog.as_stored(text.strip())
        references = [whole] if (whole := self._whole_name(text)) else self._references(text)
        for reference in references:
            table = self._tables[reference.role]
            if not table.columns[reference.column].readable:
                raise InputError(f"you may not read {table.name}.{reference.column}")
        return Expression(text, self._dialect, tuple(references))

    def columns_used(self, expression: Expression) -> set[tuple[int, str]]:
        """Each column that the expression may read, subqueries included, in every role."""
        used = {(self._roles[r.role].table, r.column) for r in expression.references}
        if not expression.bare_column:
            for column in parse(expression.text, self._dialect).find_all(exp.Column):
                for owner in self._inner_owners(column):
                    tables = [owner] if owner else self._tables.values()
                    used |= {
                        (table.name, name)
                        for table in tables
                        if (name := names.lookup(column.name, table.columns))
                    }
        return {
            (role, name)
            for role, table in self._tables.items()
            for owner, name in used
            if owner == table.name
        }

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
            if not self._inner_owners(column):
                start, end = column.parts[0].meta["start"], column.parts[-1].meta["end"] + 1
                references.append(Reference(start, end, *self._resolve(column.table, column.name)))
        return sorted(set(references), key=lambda reference: reference.start)

    def _inner_owners(self, column: exp.Column) -> list[Table | None]:
        """The sources of a subquery that a column may come from; none if it is the star's.

        None stands for a source whose columns are not known, such as a function.
        """
        owners: list[Table | None] = []
        for query in _enclosing_queries(column):
            for source in _sources(query):
                if column.table:
                    if column.table.casefold() == source.alias_or_name.casefold():
                        return [self._describe(source)]
                elif (table := self._describe(source)) is None:
                    owners.append(None)
                elif names.lookup(column.name, table.columns):
                    return [*owners, table]
            aliases = (item.alias for item in query.selects)  # as in ORDER BY
            if not column.table and names.lookup(column.name, aliases):
                owners.append(None)
        return owners

    def _describe(self, source: Expr) -> Table | None:
        if not isinstance(source, exp.Table) or source.alias_column_names:
            return None
        if source.db and not names.lookup(source.db, self._catalog.schemas):
            return None
        if not source.db and source.root().find(exp.CTE):
            return None
        if (name := self._catalog.lookup(source.name, source.db or None)) is None:
            return None
        if name not in self._described:
            self._described |= self._catalog.describe([name])
        return self._described[name]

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


def _enclosing_queries(node: Expr) -> Iterator[exp.Select]:
    while query := node.find_ancestor(exp.Select):
        yield query
        node = query


def _sources(query: exp.Select) -> Iterator[Expr]:
    for clause in query.find_all(exp.From, exp.Join):
        if clause.find_ancestor(exp.Select) is query:
            yield clause.this.unnest() if _is_bracketed_join(clause.this) else clause.this


def _is_bracketed_join(source: Expr) -> bool:
    return isinstance(source, exp.Subquery) and not source.alias
