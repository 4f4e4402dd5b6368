"""JSON-RPC envelopes: bytes to checked dicts, and back."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, TypeAlias

from pydantic_core import from_json, to_json

from mcpkit.errors import ProtocolError
from mcpkit.protocol.names import CANCELLED, CAPABILITIES_KEY, INVALID_REQUEST, PARSE_ERROR

Json: TypeAlias = dict[str, Any]
RequestId: TypeAlias = int | str

MAX_MESSAGE_BYTES = 16 * 1024 * 1024
# Fixed by the JSON parser.
MAX_NESTING = 200
# How much of each end of a refused message is searched for its id.
EDGE_BYTES = 512

_OBJECT_PARAMS: dict[Any, str] = {
    "initialize": "capabilities",
    "tools/call": "arguments",
    "prompts/get": "arguments",
    "completion/complete": "context",
}
_BOM = b"\xef\xbb\xbf"
_LAST_MEMBER_ID = (
    rb'[,{]\s*"id"\s*:\s*(-?\d{1,30}|"[^"\\]*")\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?}\s*$'
)


class MessageError(ProtocolError):
    """A message that cannot be served. `id` is its id, if that much could be read."""

    def __init__(self, code: int, message: str, id: RequestId | None = None) -> None:
        super().__init__(code, message)
        self.id = id


def present(**members: Any) -> Json:
    """A wire object without the members that are None."""
    return {key: value for key, value in members.items() if value is not None}


def optional(wire: Json, key: str, kind: type | tuple[type, ...]) -> Any:
    """An optional member; one of the wrong type counts as absent."""
    value = wire.get(key)
    return value if isinstance(value, kind) else None


def extensions_of(capabilities: Json) -> Json:
    """The settings of each extension that a client or a server declares, by its id."""
    return optional(capabilities, "extensions", dict) or {}


def encode(value: Any) -> bytes:
    """Compact JSON on one line. Raises ValueError for what JSON cannot hold."""
    return finite(to_json(value))


def finite(data: bytes) -> bytes:
    """`data`, unless it holds a NaN or an infinity, which pydantic writes and JSON forbids."""
    # Not `in`, which first tries the needle as an integer and builds an exception.
    if data.find(b"NaN") >= 0 or data.find(b"Infinity") >= 0:
        from_json(data, allow_inf_nan=False)
    return data


def decode(data: bytes) -> Any:
    """Parse strict JSON, with or without a byte order mark. Raises MessageError."""
    try:
        return from_json(data, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        problem = str(error)
    if data.startswith(_BOM) and not data.startswith(_BOM, len(_BOM)):
        return decode(data[len(_BOM) :])
    if "recursion limit" in problem:
        raise MessageError(
            INVALID_REQUEST,
            f"The message is nested more than {MAX_NESTING} levels deep. Flatten it.",
            find_id(data[:EDGE_BYTES], data[-EDGE_BYTES:]),
        )
    if "surrogate" in problem or "hex escape" in problem:
        with suppress(ValueError, RecursionError):
            return _decode_with_lone_surrogates(data)
    raise MessageError(PARSE_ERROR, f"The message is not UTF-8 JSON: {problem}.")


def _decode_with_lone_surrogates(data: bytes) -> Any:
    # JavaScript peers cut strings in the middle of an emoji. That is legal JSON but not Unicode.
    import json

    text = json.dumps(json.loads(data.decode()), ensure_ascii=False)
    return from_json(re.sub("[\ud800-\udfff]", "\ufffd", text), allow_inf_nan=False)


def parse(data: bytes) -> Json:
    """Decode one message and check its envelope. Raises MessageError.

    A request has `method` and `id`, a notification only `method`, a response no `method`.
    The type of `params` is left to the method's handler.
    """
    message = decode(data)
    if type(message) is not dict:
        kind = "Batches are not supported" if type(message) is list else "This is not a JSON object"
        raise MessageError(INVALID_REQUEST, f"{kind}. Send one JSON-RPC object per message.")
    id = message.get("id")
    if type(id) is not int and type(id) is not str:
        if type(id) is float and id.is_integer():
            id = message["id"] = int(id)
        elif "id" in message and (id is not None or "error" not in message or "method" in message):
            raise MessageError(INVALID_REQUEST, 'The "id" must be a string or an integer.')
    if message.get("jsonrpc") != "2.0":
        raise MessageError(INVALID_REQUEST, 'The message must have "jsonrpc": "2.0".', id)
    if type(message.get("method")) is not str and (
        "method" in message or not ("result" in message or "error" in message)
    ):
        raise MessageError(INVALID_REQUEST, 'The message needs a "method" that is a string.', id)
    _read_empty_lists_as_objects(message)
    return message


def _read_empty_lists_as_objects(message: Json) -> None:
    """PHP writes an empty map as []. Only members that the protocol makes objects are touched."""
    if type(params := message.get("params")) is not dict:
        for key in ("params", "result"):
            if message.get(key) == []:
                message[key] = {}
        return
    if (meta := params.get("_meta")) == []:
        params["_meta"] = {}
    member = _OBJECT_PARAMS.get(message.get("method"))
    if member and params.get(member) == []:
        params[member] = {}
    if member == "capabilities" and member in params:
        params[member] = as_objects(params[member])
    if type(meta) is dict and CAPABILITIES_KEY in meta:
        meta[CAPABILITIES_KEY] = as_objects(meta[CAPABILITIES_KEY])


def as_objects(capabilities: Any, depth: int = 2) -> Any:
    """Capabilities with {} for each [] that stands for a capability or for a part of one."""
    if capabilities and depth and type(capabilities) is dict:
        return {key: as_objects(member, depth - 1) for key, member in capabilities.items()}
    return {} if capabilities == [] else capabilities


def cancelled_id(message: Json) -> RequestId | None:
    """The request that a message cancels, if it is a well-formed cancellation."""
    if message.get("method") != CANCELLED or type(params := message.get("params")) is not dict:
        return None
    id = params.get("requestId")
    return id if type(id) is int or type(id) is str else None


def find_id(head: bytes, tail: bytes) -> RequestId | None:
    """Find the id of a message from its two ends, so that its refusal reaches the right caller."""
    id = None
    with suppress(ValueError):
        if last := re.search(_LAST_MEMBER_ID, tail):
            id = from_json(last[1])
        else:
            # Stopping at a comma never leaves half a number; stopping at "[" bounds the nesting.
            start = head.removeprefix(_BOM).partition(b"[")[0].rpartition(b",")[0]
            members = from_json(b"{".join(start.split(b"{", 3)[:3]), allow_partial=True)
            id = members.get("id") if isinstance(members, dict) else None
    return id if type(id) in (int, str) else None


def request(id: RequestId, method: str, params: Json) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def notification(method: str, params: Json | None = None) -> bytes:
    message: Json = {"jsonrpc": "2.0", "method": method}
    if params is not None:
        message["params"] = params
    return encode(message)


def response(id: RequestId, result: Json) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "result": result})


def error_object(error: ProtocolError) -> Json:
    body: Json = {"code": error.code, "message": error.message}
    if error.data is not None:
        body["data"] = error.data
    return body


def error_response(id: RequestId | None, error: ProtocolError) -> bytes:
    """An error reply. The schema has no null id, so an unknown one is left out."""
    envelope: Json = {"jsonrpc": "2.0"} if id is None else {"jsonrpc": "2.0", "id": id}
    try:
        return encode({**envelope, "error": error_object(error)})
    except ValueError:
        text = str(error.message).encode(errors="replace").decode()
        return encode({**envelope, "error": {"code": error.code, "message": text}})
