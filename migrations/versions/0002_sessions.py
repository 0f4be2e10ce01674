"""Keep the console's sessions in the ledger, and drop the key that signed their cookies."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0002"
down_revision = "0001"

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
BODY = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mariadb")
ID = (
    sa.String(255)
    .with_variant(sa.String(255, collation="C"), "postgresql")
    .with_variant(mysql.VARCHAR(255, charset="utf8mb4", collation="utf8mb4_nopad_bin"), "mariadb")
)


def upgrade() -> None:
    # MariaDB commits each step, so an upgrade that was cut short must be able to run again.
    op.create_table(
        "console_sessions",
        sa.Column("id", ID, primary_key=True),
        sa.Column("caller", ID, nullable=False),
        sa.Column("expires_at_ms", NUMBER, nullable=False),
        sa.Column("sealed_token", BODY, nullable=False),
        if_not_exists=True,
    )
    op.execute("DELETE FROM facts WHERE id = 'console-key'")
