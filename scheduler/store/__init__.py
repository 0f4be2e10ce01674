"""All SQL: the tables, the ledger transaction, the change log and the queries."""
