"""Writes many rows at once, from plain dicts.

Django's bulk_create and bulk_update spend far longer building a row than the database spends storing it.
PostgreSQL gets the rows as one JSON parameter; SQLite, which has no round trips, runs a prepared statement.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from django.db import connection, models

T = TypeVar("T")
Row = dict[str, Any]
"""Values by column name. All rows of one call have the same columns."""

_CHUNK = 5000
_ESCAPED_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")


def _chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))


class OneOf(models.Lookup[Any]):
    """A filter like `column__in`, for any number of ids or keys. They travel as one parameter."""

    prepare_rhs = False

    def __init__(self, column: str, values: Collection[str] | Collection[int]) -> None:
        super().__init__(models.F(column), list(values))

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, parameters = self.process_lhs(compiler, connection)
        if connection.vendor == "sqlite":
            return f"{column} IN (SELECT value FROM json_each(%s))", (*parameters, _as_json(self.rhs))
        type_ = self.lhs.output_field.cast_db_type(connection)
        return f"{column} = ANY(%s::{type_}[])", (*parameters, self.rhs)


class WriteBuffer:
    """Holds back this module's writes to PostgreSQL, to send them in one round trip.

    Use it inside a transaction, and `send` before that ends.
    """

    def __init__(self) -> None:
        self._statements: list[str] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Any other query in the block first sends what is held, so the order of statements stays."""
        with connection.execute_wrapper(self._intercept):
            yield

    def __bool__(self) -> bool:
        return bool(self._statements)

    def send(self) -> None:
        statements, self._statements = self._statements, []
        if statements:
            with connection.cursor() as cursor:
                cursor.execute(";".join(statements))

    def _intercept(self, execute: Callable[..., Any], sql: str, parameters: Any, *rest: Any) -> Any:
        if isinstance(sql, _BulkWrite):
            return self._statements.append(connection.ops.compose_sql(sql, parameters))  # type: ignore[attr-defined]
        self.send()
        return execute(sql, parameters, *rest)


class _BulkWrite(str):
    """A statement whose result nobody reads."""


def insert(model: type[models.Model], rows: Sequence[Row], **shared: object) -> None:
    """`shared` gives columns that are the same in every row. A column that is left out gets its default."""
    if rows:
        common = _defaults(model) | shared
        _insert(model, rows, {name: each for name, each in common.items() if name not in rows[0]}, "")


def upsert(
    model: type[models.Model], rows: Sequence[Row], unique: Sequence[str], *, add: bool = False
) -> None:
    """Inserts, or overwrites the row that has the same `unique` columns. With `add`, the values add up."""
    if rows:
        assignments = ", ".join(
            f'"{name}" = excluded."{name}"' + f' + {model._meta.db_table}."{name}"' * add
            for name in rows[0]
            if name not in unique
        )
        _insert(model, rows, {}, f"ON CONFLICT ({_listed(unique)}) DO UPDATE SET {assignments}")


def update(model: type[models.Model], rows: Sequence[Row], unique: Sequence[str]) -> None:
    """Overwrites the rows that have the same `unique` columns. One that is gone stays gone."""
    if not rows:
        return
    table, changed = model._meta.db_table, [name for name in rows[0] if name not in unique]
    if connection.vendor == "sqlite":
        assignments = ", ".join(f'"{name}" = %s' for name in changed)
        match = " AND ".join(f'"{name}" = %s' for name in unique)
        _run_prepared(f"UPDATE {table} SET {assignments} WHERE {match}", model, rows, [*changed, *unique])
    else:
        assignments = ", ".join(f'"{name}" = given."{name}"' for name in changed)
        match = " AND ".join(f'{table}."{name}" = given."{name}"' for name in unique)
        _run_on_json(f"UPDATE {table} SET {assignments} FROM {_records(model, rows)} WHERE {match}", rows)


def delete(rows: models.QuerySet[Any], column: str, values: Collection[Any]) -> None:
    if values:
        rows.filter(OneOf(column, values)).delete()


def _insert(model: type[models.Model], rows: Sequence[Row], shared: Row, conflict: str) -> None:
    columns = [*rows[0], *shared]
    target = f"INSERT INTO {model._meta.db_table} ({_listed(columns)})"
    if connection.vendor == "sqlite":
        sql = f"{target} VALUES ({', '.join(['%s'] * len(columns))}) {conflict}"
        _run_prepared(sql, model, [row | shared for row in rows] if shared else rows, columns)
    elif shared:
        source = f"{_records(model, rows)}, json_to_record(%s::json) AS shared({_typed(model, shared)})"
        _run_on_json(f"{target} SELECT * FROM {source} {conflict}", rows, shared)
    else:
        _run_on_json(f"{target} SELECT * FROM {_records(model, rows)} {conflict}", rows)


def _defaults(model: type[models.Model]) -> Row:
    """For the columns that the database does not fill in by itself."""
    fields = (each for each in model._meta.fields if not (each.primary_key or each.null))
    return {each.attname: each.get_default() for each in fields if not each.has_db_default()}


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _records(model: type[models.Model], rows: Sequence[Row]) -> str:
    return f"json_to_recordset(%s::json) AS given({_typed(model, rows[0])})"


def _typed(model: type[models.Model], row: Row) -> str:
    return ", ".join(f'"{name}" {model._meta.get_field(name).db_type(connection)}' for name in row)


def _run_on_json(sql: str, rows: Sequence[Row], *shared: Row) -> None:
    with connection.cursor() as cursor:
        for chunk in _chunks(rows):
            cursor.execute(_BulkWrite(sql), [_as_json(each) for each in (chunk, *shared)])


def _as_json(value: object) -> str:
    encoded = msgspec.json.encode(value)
    if b"\\u0000" in encoded:  # PostgreSQL's text cannot hold it.
        encoded = _ESCAPED_NUL.sub(rb"\1\\ufffd", encoded)
    return encoded.decode()


def _run_prepared(sql: str, model: type[models.Model], rows: Sequence[Row], columns: list[str]) -> None:
    values = []
    for name in columns:
        adapt = _sqlite_adapter(model._meta.get_field(name))
        values.append([adapt(row[name]) for row in rows] if adapt else [row[name] for row in rows])
    with connection.cursor() as cursor:
        cursor.executemany(sql, list(zip(*values, strict=True)))


def _sqlite_adapter(field: object) -> Callable[[Any], Any] | None:
    if isinstance(field, models.JSONField):
        return lambda value: None if value is None else msgspec.json.encode(value).decode()
    if isinstance(field, models.DateTimeField):
        return lru_cache(maxsize=64)(connection.ops.adapt_datetimefield_value)
    return None
