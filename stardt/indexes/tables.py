"""The two tables of an index: finding, reading, writing and dropping them.

A rebuild empties the tables and fills them again, so whoever waited for their locks finds the same
tables afterwards. Readers lock the bits before the info, and writers keep to that order.
"""

from msgspec import Struct
from sqlglot import exp

from stardt import names, sql
from stardt.counting.bitmaps.index import BitmapIndex
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.indexes.contents import Contents, damaged, from_json, to_json
from stardt.sql import Expr

MARK = "Made by stardt index"
INFO, BITS = "stardt_index_", "stardt_bits_"
MOST_NAME_BYTES = names.NAME_BYTES - len(INFO)


class IndexName(Struct, frozen=True, order=True):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def info(self) -> TableName:
        return TableName(self.schema, INFO + self.name)

    @property
    def bits(self) -> TableName:
        return TableName(self.schema, BITS + self.name)

    @property
    def tables(self) -> list[TableName]:
        return [self.bits, self.info]


def readable(engine: Engine) -> list[IndexName]:
    infos = (table for table in engine.catalog.marked(MARK) if table.name.startswith(INFO))
    return sorted(IndexName(table.schema, table.name.removeprefix(INFO)) for table in infos)


def find(engine: Engine, typed: str) -> IndexName:
    schema, name = names.schema_and_name(typed)
    known = all_known = readable(engine)
    if not known:
        raise InputError(f'there is no index "{typed}" that you may read; see `stardt index build`')
    if schema is not None:
        schema = names.lookup(schema, (index.schema for index in known))
        known = [index for index in known if index.schema == schema]
    found = [index for index in known if index.name == name]
    found = found or [index for index in known if index.name.casefold() == name.casefold()]
    if not found:
        spellings = (str(index) if "." in typed else index.name for index in all_known)
        raise names.unknown(typed, spellings, "index")
    if len(found) > 1:
        raise InputError(f'the index "{typed}" is ambiguous; write {" or ".join(map(str, found))}')
    return found[0]


def place(engine: Engine, typed: str, schema: str | None) -> IndexName:
    """Where a build goes: where it is told, or else the first schema that we may create in."""
    catalog = engine.catalog
    qualifier, name = names.schema_and_name(typed)
    if not 0 < len(name.encode()) <= MOST_NAME_BYTES:
        raise InputError(f"the name of an index must be 1 to {MOST_NAME_BYTES} bytes long")
    wanted = [qualifier] if qualifier else [schema, catalog.default_schema()]
    schemas = [names.find(s, catalog.schemas, "schema") for s in dict.fromkeys(wanted) if s]
    if (home := next(filter(catalog.may_create_in, schemas), None)) is None:
        lack = f"you may not create tables in {' or '.join(schemas)}"
        raise InputError(
            f"{lack if schemas else 'there is no default schema'}; write SCHEMA.{name} with a "
            "schema of yours, or ask for CREATE on one"
        )
    same = catalog.lookup(INFO + name, home)
    index = IndexName(home, same.name[len(INFO) :] if same else name)
    for table in index.tables:
        other = catalog.lookup(table.name, home)
        if other and catalog.comment(other) != (False, MARK):
            raise InputError(f"{other} exists and is no stardt index, so it will not be replaced")
    return index


def read(engine: Engine, index: IndexName) -> Contents:
    rows = engine.rows(sql.select([sql.column("info")], index.info.sql()))
    if len(rows) != 1:
        raise damaged(str(index), f"{index.info} has {len(rows)} rows")
    return from_json(rows[0][0], str(index))


def replace(engine: Engine, index: IndexName, made: BitmapIndex, contents: Contents) -> None:
    if index.bits in engine.catalog.tables:
        engine.execute(exp.TruncateTable(expressions=[index.bits.sql()]))
        _insert(engine, index.bits, _bits(made, 0))
        engine.execute(exp.Analyze(tables=[index.bits.sql()]))
    else:
        _create(engine, index.bits, _bits(made, 0), ["slices"])
    write_info(engine, index, contents)


def add_chunks(engine: Engine, index: IndexName, made: BitmapIndex, after: int) -> None:
    _insert(engine, index.bits, _bits(made, after))


def write_info(engine: Engine, index: IndexName, contents: Contents) -> None:
    row = sql.select({"info": sql.cast(sql.string(to_json(contents)), "text")})
    if index.info in engine.catalog.tables:
        engine.execute(exp.Delete(this=index.info.sql()))
        _insert(engine, index.info, row)
    else:
        _create(engine, index.info, row, [])


def drop(engine: Engine, index: IndexName) -> None:
    own = engine.catalog.marked(MARK)
    engine.begin([], claim=index.info)
    for table in (table for table in index.tables if table in own):
        engine.execute(exp.Drop(tables=[table.sql()], kind="TABLE"))


def last_chunk(engine: Engine, made: BitmapIndex) -> int:
    return int(
        engine.rows(sql.select([sql.call("max", sql.column("chunk"))], made.table.sql()))[0][0]
    )


def _bits(made: BitmapIndex, after: int) -> Expr:
    """The types are fixed here, whatever those of a working index may become."""
    numbers = {
        "chunk": sql.add(sql.column("chunk"), after),
        **sql.columns(["cluster", "label", "repeats", "feature"]),
    }
    columns = {name: sql.cast(value, "bigint") for name, value in numbers.items()}
    return sql.select({**columns, "slices": sql.column("slices")}, made.table.sql())


def _create(engine: Engine, table: TableName, rows: Expr, bits: list[str]) -> None:
    engine.create_private(table, rows, bits)
    engine.execute(exp.Comment(this=table.sql(), kind="TABLE", expression=sql.string(MARK)))


def _insert(engine: Engine, table: TableName, rows: Expr) -> None:
    engine.execute(exp.Insert(this=table.sql(), expression=rows))
