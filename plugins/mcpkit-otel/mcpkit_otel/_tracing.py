"""The middleware: one span for each request, joined to its trace through `_meta`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from opentelemetry import context, propagate, trace
from opentelemetry.trace import Link, Span, SpanKind, StatusCode

from mcpkit import HttpError, ProtocolError, RequestTimeoutError, ToolError
from mcpkit.server import Request as ServerRequest
from mcpkit_otel import _attributes as attributes
from mcpkit_otel._attributes import Json

if TYPE_CHECKING:
    from mcpkit.client import Request as ClientRequest

R = TypeVar("R", bound="ServerRequest | ClientRequest")

_INVALID_PARAMS = -32602
# The conventions count these against the caller, and not against the server that refuses.
_CALLER_FAULTS = frozenset({-32700, -32600, -32601, _INVALID_PARAMS, -32002})


class Tracing:
    """Middleware for `server.use`, `Client(middleware=)` and `Host(middleware=)`.

    Args:
        tracer_provider: Where spans go; by default the global provider.
        record_arguments: Whether to record the arguments of tools and prompts, and URIs' queries.
        record_results: Whether to record what a successful tool returns.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        record_arguments: bool = False,
        record_results: bool = False,
    ) -> None:
        self._tracer = trace.get_tracer("mcpkit_otel", tracer_provider=tracer_provider)
        self._record_arguments = record_arguments
        self._record_results = record_results

    async def __call__(self, request: R, call_next: Callable[[R], Awaitable[Json]]) -> Json:
        serving = isinstance(request, ServerRequest)
        meta = request.params["_meta"]
        parent, links = _parent(meta, serving)
        name, known = attributes.of_request(request, self._record_arguments)
        kind = SpanKind.SERVER if serving else SpanKind.CLIENT
        span = self._tracer.start_span(name, parent, kind, known, links)
        token = context.attach(trace.set_span_in_context(span, parent))
        try:
            if not serving:
                _inject(meta)
            result = await call_next(request)
            if request.method == "tools/call":
                self._record_result(span, result)
            return result
        except Exception as error:
            censored = self._may_quote_unrecorded(error, request.params, known)
            _record_error(span, error, request.method, serving, censored)
            raise
        finally:
            context.detach(token)
            if request.id is not None:  # A client's request gets its id when it is sent.
                span.set_attribute("jsonrpc.request.id", attributes.short(request.id))
            span.end()

    def _may_quote_unrecorded(self, error: Exception, params: Json, known: Json) -> bool:
        """An error tends to repeat the whole URI, or the parameter that it refuses."""
        if known.get("mcp.resource.uri") != params.get("uri"):
            return True
        refused = isinstance(error, ProtocolError) and error.code == _INVALID_PARAMS
        return refused and not self._record_arguments

    def _record_result(self, span: Span, result: Json) -> None:
        if result.get("isError"):
            _fail(span, "tool_error")
        elif self._record_results and "content" in result and span.is_recording():
            value = result.get("structuredContent", result["content"])
            span.set_attribute("gen_ai.tool.call.result", attributes.as_json(value))


def _parent(meta: Json, serving: bool) -> tuple[context.Context, list[Link]]:
    """A server continues the caller's trace. So does a client that only passes one on."""
    ambient = trace.get_current_span().get_span_context()
    if ambient.is_valid and not serving:
        return context.get_current(), []
    carrier = {key: value for key, value in meta.items() if isinstance(value, str)}
    parent = propagate.extract(carrier, context.get_current())
    remote = trace.get_current_span(parent).get_span_context()
    # The ambient span is the transport's, such as that of the HTTP request.
    return parent, [Link(ambient)] if ambient.is_valid and ambient.span_id != remote.span_id else []


def _inject(meta: Json) -> None:
    carrier: dict[str, Any] = {}
    propagate.inject(carrier)
    if "traceparent" in carrier:
        meta.pop("tracestate", None)  # It belongs to the traceparent that is being replaced.
    meta.update(carrier)


def _record_error(span: Span, error: Exception, method: str, serving: bool, censored: bool) -> None:
    """Only a JSON-RPC error's text is recorded: any other may hold a secret or a log line."""
    if isinstance(error, ProtocolError):
        span.set_attribute("rpc.response.status_code", str(error.code))
        if not (serving and error.code in _CALLER_FAULTS):
            _fail(span, str(error.code), None if censored else attributes.short(error.message))
    elif serving and isinstance(error, ToolError) and method == "tools/call":
        _fail(span, "tool_error")
    elif isinstance(error, RequestTimeoutError):
        _fail(span, "timeout")
    elif isinstance(error, HttpError) and error.status >= 400:
        _fail(span, str(error.status))
    else:
        _fail(span, type(error).__qualname__)


def _fail(span: Span, kind: str, description: str | None = None) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, description)
