"""Starting predicted read-only calls early, and committing them only when that is harmless."""
