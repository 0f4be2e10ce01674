"""`scheduler` without its revision lock: the revision still goes up, but is committed before the write begins."""

import secrets

import sqlalchemy as sa

from scheduler.cli.main import main
from scheduler.store import transaction
from scheduler.store.database import Database


def remove_the_lock():
    bump, writing = transaction._BUMP, Database.writing

    def bump_and_let_go(database):
        with writing(database) as session:
            session.execute(bump, {"mark": secrets.token_hex(6)})
        return writing(database)

    Database.writing, transaction._BUMP = bump_and_let_go, sa.select(1)


if __name__ == "__main__":
    remove_the_lock()
    main()
