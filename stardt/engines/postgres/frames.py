"""A query's rows as an Arrow table, fetched a batch at a time to bound the Python objects."""

from importlib import import_module
from typing import Any

from stardt.errors import InputError

BATCH_ROWS = 50_000


def fetch_table(cursor: Any, statement: str) -> Any:
    pa = import_module("pyarrow")
    types = {  # by PostgreSQL's oid; any other is inferred from the values
        **{16: pa.bool_(), 20: pa.int64(), 21: pa.int16(), 23: pa.int32(), 25: pa.string()},
        **{700: pa.float32(), 701: pa.float64(), 1043: pa.string(), 1082: pa.date32()},
        **{1114: pa.timestamp("us"), 1184: pa.timestamp("us", "UTC")},
    }
    cursor.execute(f"DECLARE stardt_rows NO SCROLL CURSOR FOR {statement}")
    batches: list[Any] = []
    while not batches or len(batches[-1]) == BATCH_ROWS:
        cursor.execute(f"FETCH {BATCH_ROWS} FROM stardt_rows")
        rows, arrays = cursor.fetchall(), {}
        for place, column in enumerate(cursor.description):
            try:
                values = [row[place] for row in rows]
                arrays[column.name] = pa.array(values, types.get(column.type_code))
            except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                raise InputError(f"Arrow cannot hold the column {column.name}: {error}") from error
        batches.append(pa.table(arrays))
    return pa.concat_tables(batches, promote_options="permissive")
