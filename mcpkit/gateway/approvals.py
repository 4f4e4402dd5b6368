"""Asks the gateway's client for the yes that a policy wants before a call."""

from __future__ import annotations

from mcpkit.gateway.held import binding
from mcpkit.host.approval import ELICIT, Ask
from mcpkit.protocol.messages import Json, optional
from mcpkit.server.core.request import Request
from mcpkit.server.endpoint import ServerEndpoint
from mcpkit.server.functions.questions import supports

_PREFIX = "approval."
_KEY = "mcpkit-approval"


class UnansweredError(Exception):
    """Ends a round of a call. `result` puts the question to the client."""

    def __init__(self, result: Json) -> None:
        self.result = result


class Approval:
    """The approval of one call, which takes a round of its own and needs nothing kept.

    An answer is taken out of `request`, so that its server sees the first round of a plain call.

    Attributes:
        resumed: Whether the call was approved and begun earlier, which its state has to prove.
    """

    def __init__(self, request: Request, endpoint: ServerEndpoint) -> None:
        self._request, self._endpoint = request, endpoint
        self._answer: Json | None = None
        params = request.params
        if isinstance(state := params.get("requestState"), str) and state.startswith(_PREFIX):
            endpoint.sealer.open(state.removeprefix(_PREFIX), self._binding())
            self._answer = optional(optional(params, "inputResponses", dict) or {}, _KEY, dict)
            del params["requestState"]
            params.pop("inputResponses", None)
        self.resumed = params.get("requestState") is not None

    @property
    def ask(self) -> Ask | None:
        """None if the client cannot be asked."""
        return self._ask if supports(self._request.capabilities, "form") else None

    async def _ask(self, params: Json) -> Json:
        if self._answer is not None:
            return self._answer
        raise UnansweredError(
            {
                "resultType": "input_required",
                "inputRequests": {_KEY: {"method": ELICIT, "params": params}},
                "requestState": _PREFIX + self._endpoint.sealer.seal({}, self._binding()),
            }
        )

    def _binding(self) -> bytes:
        # Not that of a server's state, or the question itself would pass for a call under way.
        return _PREFIX.encode() + binding(self._request)
