"""The plan: its model, its files, its references and its checker."""
