"""The configuration: one module a table."""
