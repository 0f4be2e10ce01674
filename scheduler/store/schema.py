"""Creates the schema in an empty database, and refuses one that this release cannot read."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from scheduler.model.errors import InvalidError
from scheduler.store.database import Database

_PACKAGE = Path(__file__).parent.parent
# Inside the package once it is installed, beside it in a checkout.
_MIGRATIONS = next(path for path in (_PACKAGE / "migrations", _PACKAGE.parent / "migrations") if path.is_dir())


def prepare_schema(database: Database) -> None:
    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    try:
        with database.writing() as connection:
            found = MigrationContext.configure(connection).get_current_revision()
            if found is None and sa.inspect(connection).get_table_names():
                raise InvalidError({"database": f"{database.path} holds tables that are not a ledger's"})
            if found is None:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
            elif found != ScriptDirectory.from_config(config).get_current_head():
                raise InvalidError({"database": f"{database.path} has schema {found}, unknown to this release"})
        database.use_write_ahead_log()
    except sa.exc.DatabaseError as error:
        raise InvalidError({"database": f"{database.path}: {error.orig}"}) from None
