"""The database: its schema, transactions, and the restart rule."""
