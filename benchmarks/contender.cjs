// The same twenty tools on the official TypeScript SDK: `node contender.cjs [PORT]`.
const path = require("node:path");
const peer = require("node:module").createRequire(path.join(__dirname, "../tests/node/package.json"));
const { McpServer, createMcpHandler } = peer("@modelcontextprotocol/server");
const { z } = peer("zod");

const Row = z.object({ id: z.number().int(), name: z.string(), score: z.number(), tags: z.array(z.string()) });
const Rows = z.object({ result: z.array(Row) });
const Count = z.object({ result: z.number().int() });
const Pair = z.object({ a: z.number().int(), b: z.number().int() });
const Search = z.object({
  where: z.object({ text: z.string(), after: z.iso.date().optional() }).describe("What to look for."),
  limit: z.number().int().min(1).max(100).default(10).describe("The most to return."),
  order: z.enum(["id", "name"]).default("id"),
  tags: z.array(z.string()).optional(),
});
const rows = Array.from({ length: 1000 }, (_, n) => ({ id: n, name: `row ${n}`, score: n / 4, tags: ["a", "b"] }));

const tools = [
  ["add", "Add two numbers.", Pair, Count, ({ a, b }) => a + b],
  ["add_in_thread", "Add two numbers.", Pair, Count, ({ a, b }) => a + b],
  ["rows", "Return every row.", z.object({}), Rows, () => rows],
  ["length", "Count characters.", z.object({ text: z.string() }), Count, ({ text }) => text.length],
  ...Array.from({ length: 16 }, (_, n) => [
    `search_${n}`, "Find rows.", Search, Rows,
    ({ where, limit }) => rows.filter((row) => row.name.includes(where.text)).slice(0, limit),
  ]),
];

function makeServer() {
  const server = new McpServer({ name: "bench", version: "0" });
  for (const [name, description, inputSchema, outputSchema, run] of tools) {
    server.registerTool(name, { description, inputSchema, outputSchema }, async (args) => {
      const result = run(args);
      return { content: [{ type: "text", text: JSON.stringify(result) }], structuredContent: { result } };
    });
  }
  return server;
}

if (process.argv[2]) {
  const handler = peer("@modelcontextprotocol/node").toNodeHandler(createMcpHandler(makeServer, { responseMode: "json" }));
  require("node:http").createServer(handler).listen(Number(process.argv[2]), "127.0.0.1");
} else {
  peer("@modelcontextprotocol/server/stdio").serveStdio(makeServer);
}
