"""Ways to move messages: stdio, Streamable HTTP, the old HTTP+SSE, and in memory."""
