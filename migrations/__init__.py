"""The ledger's schema, step by step. `scheduler.store.schema` runs these."""
