"""The tasks extension. A task is a replay whose record is in the store, not in a token."""
