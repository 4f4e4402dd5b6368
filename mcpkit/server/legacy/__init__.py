"""Serves clients that open with `initialize`, by translating to and from the stateless core."""
