// A server on the TypeScript SDK. It is run with `node -e`, from the folder that has the packages.
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import * as z from "zod/v4";

function build() {
  const server = new McpServer({ name: "peer", version: "1" });
  const number = z.number().describe("A number.");
  server.registerTool(
    "add",
    {
      description: "Add two numbers.",
      inputSchema: z.object({ a: number, b: number }),
      outputSchema: z.object({ total: number }),
      annotations: { readOnlyHint: true },
    },
    ({ a, b }) => ({ content: [], structuredContent: { total: a + b } }),
  );
  server.registerResource("index", "notes://index", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "all notes" }],
  }));
  return server;
}

const port = Number(process.argv[1]);
if (port) createServer(toNodeHandler(createMcpHandler(build))).listen(port, "127.0.0.1");
else serveStdio(build);
