"""What only some catalogs can tell: above all those of files, whose values decide types."""

from collections.abc import Mapping

from stardt.engines.catalog import Catalog, TableName
from stardt.values import Kind


class Hints:
    """The defaults are the answers of a catalog that has nothing to add."""

    row_number: str | None = None  # a hidden column of each table, in the order of its file's rows

    def first_columns(self, schema: str) -> dict[TableName, str]:
        """Each table's first column, which is most often its key, if that is quick to learn."""
        return {}

    def sole_table(self) -> TableName | None:
        """The table that needs no naming, since the source is one file."""
        return None

    def expect(self, table: TableName, kinds: Mapping[str, Kind]) -> None:
        """Where values decide types, describe these columns as such from now on."""

    def doubt(self, table: TableName, column: str) -> str | None:
        """Why a column must not be used as it was read, if so."""
        return None


def hints(catalog: Catalog) -> Hints:
    return catalog if isinstance(catalog, Hints) else Hints()
