"""The protocol itself: messages, wire types, error codes and revisions. No I/O."""
