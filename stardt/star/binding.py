"""Finding the role and column of each name in an expression that a user typed."""

from collections.abc import Iterator, Mapping

from sqlglot import exp

from stardt import names
from stardt.engines.base import Engine
from stardt.engines.catalog import Table
from stardt.errors import InputError
from stardt.sql import Expr
from stardt.star import ROOT
from stardt.star.expressions import Expression, Reference, parse
lazy from stardt.star.roles import Roles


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
