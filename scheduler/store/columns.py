"""The types of column, and the clock, made to behave alike on every kind of database."""

import zlib
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

_PACK_FROM_BYTES = 2**18
_PACKED = b"x"  # How zlib's output begins, and JSON never does.


class _PackedBlob(sa.TypeDecorator[bytes]):
    """Compresses what is large. MariaDB takes 16 MiB in a statement by default, and bytes travel as hex."""

    impl = mysql.LONGBLOB
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return zlib.compress(value, 1) if value and len(value) >= _PACK_FROM_BYTES else value

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        # A damaged one is handed on as it is, for its reader to name the row.
        with suppress(zlib.error):
            return zlib.decompress(value) if value and value.startswith(_PACKED) else value
        return value


def _exact_text(length: int) -> sa.String:
    """Equal only if the same, and ordered by code point, whatever the database's own collation."""
    return (
        sa.String(length)
        .with_variant(sa.String(length, collation="C"), "postgresql")
        .with_variant(mysql.VARCHAR(length, charset="utf8mb4", collation="utf8mb4_nopad_bin"), "mariadb")
    )


ID = _exact_text(255)
WORD = _exact_text(32)
# SQLite's INTEGER has 64 bits, and only under that name can it be the row's own key.
NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
BODY = sa.LargeBinary().with_variant(_PackedBlob(), "mariadb")

# Each is the time of the statement. The transaction began before it waited for its turn.
NOW_MS_SQL = {
    "sqlite": "CAST(ROUND((julianday('now') - 2440587.5) * 86400000) AS INTEGER)",
    "postgresql": "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
    "mariadb": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
}


class NowMs(sa.FunctionElement[int]):
    type = sa.BigInteger()
    inherit_cache = True


@compiles(NowMs)
def _now_ms(element: NowMs, compiler: SQLCompiler, **options: Any) -> str:
    return NOW_MS_SQL[compiler.dialect.name]
