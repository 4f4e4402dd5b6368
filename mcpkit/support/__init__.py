"""Plumbing that knows nothing of MCP: event loops, threads, files and text."""
