"""OpenTelemetry spans for mcpkit's servers, clients and hosts."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcpkit_otel._tracing import Tracing
else:
    # mcpkit imports each installed plugin, which must cost nothing until tracing is asked for.
    def __getattr__(name: str) -> Any:
        if name != "Tracing":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mcpkit_otel._tracing import Tracing

        return Tracing


__all__ = ["Tracing"]
