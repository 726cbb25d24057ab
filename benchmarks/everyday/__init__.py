"""Everyday requests on real MCP servers: the cases, and the listing that they are planned over."""
