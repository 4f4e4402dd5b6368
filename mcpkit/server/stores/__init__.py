"""Where a server keeps what must outlive a request, and what its replicas share."""
