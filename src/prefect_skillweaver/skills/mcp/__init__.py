"""MCP servers as sources of skills."""
