"""What a client calls directly: registration, tokens and revocation."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote_plus

from authlib.oauth2.rfc7636.challenge import CODE_VERIFIER_PATTERN, compare_s256_code_challenge

from mcpkit import HttpRequest, HttpResponse
from mcpkit_oauth_proxy._clients import GRANT_TYPES, Clients
from mcpkit_oauth_proxy._errors import LoginEnded, Refusal
from mcpkit_oauth_proxy._grants import Grants
from mcpkit_oauth_proxy._settings import Settings
from mcpkit_oauth_proxy._vault import Json

NO_STORE = {"cache-control": "no-store", "pragma": "no-cache"}


@dataclass
class Endpoints:
    settings: Settings
    clients: Clients
    grants: Grants

    async def register(self, request: HttpRequest) -> HttpResponse:
        return HttpResponse.json(await self.clients.register(await request.json()), 201, NO_STORE)

    async def token(self, request: HttpRequest) -> HttpResponse:
        form = await request.form()
        if (grant_type := form.get("grant_type")) not in GRANT_TYPES:
            raise Refusal("unsupported_grant_type", f"grant_type is {' or '.join(GRANT_TYPES)}.")
        client_id = await self._client(request, form)
        self.settings.check_resource(form)
        if grant_type == "authorization_code":
            ticket, grant = await self._held("code", form.get("code", ""), client_id)
            _check_code(form, grant)
            scopes = grant["scopes"]
        else:
            ticket, grant = await self._held("refresh", form.get("refresh_token", ""), client_id)
            asked = form.get("scope", "").split()
            scopes = [scope for scope in grant["scopes"] if scope in asked] or grant["scopes"]
            # First, since a failure after the ticket is spent would cost the client its login.
            await self.clients.keep(client_id)
        return HttpResponse.json(await self.grants.issue(ticket, grant, scopes), 200, NO_STORE)

    async def revoke(self, request: HttpRequest) -> HttpResponse:
        """Either token ends the whole login. An unknown one is no error (RFC 7009)."""
        form = await request.form()
        client_id = await self._client(request, form)
        for kind in ("access", "refresh"):
            with suppress(LoginEnded):
                _, grant = await self._held(kind, form.get("token", ""), client_id)
                await self.grants.end(grant)
        return HttpResponse(headers=NO_STORE)

    async def _client(self, request: HttpRequest, form: Mapping[str, str]) -> str:
        id, secret = form.get("client_id", ""), form.get("client_secret", "")
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                id, _, secret = map(unquote_plus, b64decode(encoded).decode().rpartition(":"))
            except ValueError:
                raise Refusal("invalid_client", "The Basic credentials are garbled.", 401) from None
        await self.clients.authenticate(id, secret)
        return id

    async def _held(self, kind: str, token: str, client_id: str) -> tuple[Json, Json]:
        ticket, grant = await self.grants.behind(kind, token)
        if grant["client_id"] != client_id:
            raise LoginEnded("This was issued to another client.")
        return ticket, grant


def _check_code(form: Mapping[str, str], grant: Json) -> None:
    verifier = form.get("code_verifier", "")
    well_formed = CODE_VERIFIER_PATTERN.fullmatch(verifier)
    if not (well_formed and compare_s256_code_challenge(verifier, grant["challenge"])):
        raise Refusal("invalid_grant", "The code_verifier does not match the code_challenge.")
    # OAuth 2.1 lets a client leave it out.
    if form.get("redirect_uri", grant["redirect_uri"]) != grant["redirect_uri"]:
        raise Refusal("invalid_grant", "The redirect_uri is not the one that the code went to.")
