"""Record the size of each decision, and keep the sums of load reports."""

import json

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0004"
down_revision = "0003"

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
BODY = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mariadb")


def upgrade() -> None:
    # MariaDB commits each step, so an upgrade that was cut short must be able to run again.
    connection = op.get_bind()
    op.add_column("decisions", sa.Column("size_bytes", NUMBER), if_not_exists=connection.dialect.name == "mariadb")
    op.create_table(
        "load_sums",
        sa.Column("sequence", NUMBER, primary_key=True, autoincrement=False),
        sa.Column("written_at_ms", NUMBER, nullable=False),
        sa.Column("body", BODY, nullable=False),
        if_not_exists=True,
    )
    op.execute("DELETE FROM facts WHERE id IN ('decisions-pruned-to', 'loads-summed')")
    # The stored reports must stay whole: a replay of an older move or resize reads its workload's use from them.
    if last := connection.execute(sa.text("SELECT load_sequence FROM head")).scalar():
        facts = sa.table("facts", sa.column("id", sa.String()), sa.column("body", BODY))
        op.bulk_insert(facts, [{"id": "loads-summed", "body": json.dumps({"after": last, "last": last}).encode()}])
