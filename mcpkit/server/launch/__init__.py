"""Serving a file from child processes: several at once, or a new one after each edit."""
