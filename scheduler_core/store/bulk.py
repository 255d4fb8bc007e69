"""Writes many rows at once, from plain dicts.

Django's bulk_create and bulk_update spend far longer building a row than the database spends storing it.
PostgreSQL gets the rows as one JSON parameter; SQLite, which has no round trips, runs a prepared statement.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from django.db import connection, models

T = TypeVar("T")
Row = dict[str, Any]
"""Values by column name. All rows of one call have the same columns."""

_CHUNK = 5000
_ESCAPED_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))


def insert(model: type[models.Model], rows: Sequence[Row], **shared: object) -> None:
    """`shared` gives columns that are the same in every row. A column that is left out gets its default."""
    if rows:
        common = _defaults(model) | shared
        _insert(model, [common | row for row in rows], "")


def upsert(model: type[models.Model], rows: Sequence[Row], unique: Sequence[str]) -> None:
    """Inserts, or overwrites the row that has the same `unique` columns."""
    if rows:
        changed = [name for name in rows[0] if name not in unique]
        assignments = ", ".join(f'"{name}" = excluded."{name}"' for name in changed)
        _insert(model, rows, f"ON CONFLICT ({_listed(unique)}) DO UPDATE SET {assignments}")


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


def delete(rows: models.QuerySet[Any], column: str, values: Sequence[Any]) -> None:
    for chunk in chunks(values):
        rows.filter(**{f"{column}__in": chunk}).delete()


def _insert(model: type[models.Model], rows: Sequence[Row], conflict: str) -> None:
    columns = list(rows[0])
    target = f"INSERT INTO {model._meta.db_table} ({_listed(columns)})"
    if connection.vendor == "sqlite":
        _run_prepared(
            f"{target} VALUES ({', '.join(['%s'] * len(columns))}) {conflict}", model, rows, columns
        )
    else:
        _run_on_json(f"{target} SELECT * FROM {_records(model, rows)} {conflict}", rows)


def _defaults(model: type[models.Model]) -> Row:
    """For the columns that the database does not fill in by itself."""
    fields = (each for each in model._meta.fields if not (each.primary_key or each.null))
    return {each.attname: each.get_default() for each in fields if not each.has_db_default()}


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _records(model: type[models.Model], rows: Sequence[Row]) -> str:
    columns = ", ".join(f'"{name}" {model._meta.get_field(name).db_type(connection)}' for name in rows[0])
    return f"json_to_recordset(%s::json) AS given({columns})"


def _run_on_json(sql: str, rows: Sequence[Row]) -> None:
    with connection.cursor() as cursor:
        for chunk in chunks(rows):
            encoded = msgspec.json.encode(chunk)
            if b"\\u0000" in encoded:  # PostgreSQL's text cannot hold it.
                encoded = _ESCAPED_NUL.sub(rb"\1\\ufffd", encoded)
            cursor.execute(sql, [encoded.decode()])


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
