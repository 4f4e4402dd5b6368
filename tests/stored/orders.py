"""The server whose tasks, session and request state the samples hold."""

from mcpkit import Context, Identity, Limits, ProtocolError, Server

# The samples were written with this for every lifetime, so none of them expires.
CENTURY = 100 * 365 * 24 * 3600
ANN = Identity("ann", {"orders:write"}, "shop", "https://id.example.com", {"team": "red"})


def build(store=None, reserve=lambda item: "a new reservation", work=None, **limits):
    server = Server(
        "orders",
        store=store,
        state_key="fake-key-that-seals-the-sample",
        local_identity=ANN,
        limits=Limits(task_ttl=CENTURY, answer_timeout=CENTURY, **limits),
    )

    def step(item):
        return reserve(item)

    @server.tool(task="optional")
    async def order(item: str, ctx: Context) -> str:
        reservation = await ctx.once(step, item)
        count = await ctx.ask("How many?", int)
        colour, wrapped = await ctx.gather(ctx.ask("Which colour?"), ctx.confirm("Wrap it?"))
        return f"{count} {colour} {item}, wrapped: {wrapped}, under {reservation}"

    async def ship(item: str, ctx: Context) -> dict:
        if item == "nothing":
            raise ProtocolError(4040, "There is nothing to ship.", {"item": item})
        reservation = await ctx.once(step, item)
        if work:
            await work(item)
        assert ctx.identity == ANN
        return {"item": item, "under": reservation, "claims": dict(ctx.identity.claims)}

    server.tool(ship, task="required", idempotent=True)
    server.tool(ship, name="ship_once", task="required")
    return server
