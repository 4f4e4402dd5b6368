"""`mcpkit check`: probes a server in any language, and reports what to fix. Not a public API."""
