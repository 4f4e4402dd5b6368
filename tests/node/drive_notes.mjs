// Drives the notes example with an official client, and prints what happened as JSON.
// Usage: node drive_notes.mjs v1|legacy|modern URL | COMMAND...
const [kind, ...target] = process.argv.slice(2);
const modules =
  kind === "v1"
    ? ["client/index.js", "client/stdio.js", "client/streamableHttp.js", "types.js"].map(
        (path) => `@modelcontextprotocol/sdk/${path}`,
      )
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));

const client = new sdk.Client(
  { name: "driver", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    ...(kind === "modern" && { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
  },
);
const report = { errors: [], questions: [] };
const answers = [{ action: "decline" }, { action: "accept", content: { confirm: true } }];
client.onerror = (error) => report.errors.push(String(error));
client.setRequestHandler(kind === "v1" ? sdk.ElicitRequestSchema : "elicitation/create", (asked) => {
  report.questions.push(asked.params.message);
  return answers.shift();
});
await client.connect(
  target[0].startsWith("http://")
    ? new sdk.StreamableHTTPClientTransport(new URL(target[0]))
    : new sdk.StdioClientTransport({ command: target[0], args: target.slice(1), env: process.env }),
);

const call = (name, args) => client.callTool({ name, arguments: args });
report.tools = (await client.listTools()).tools.map((tool) => tool.name);
const { id } = (await call("create", { title: "milk", body: "two pints" })).structuredContent;
report.id = id;
report.found = (await call("search", { query: "pints" })).structuredContent;
report.read = (await client.readResource({ uri: `notes://${id}` })).contents[0].text;
const prompt = await client.getPrompt({ name: "review", arguments: { id: String(id) } });
report.prompt = prompt.messages[0].content.text;
report.deletes = [];
for (let attempt = 0; attempt < 2; attempt++) {
  report.deletes.push((await call("delete", { id })).content[0].text);
}
report.left = (await client.listResources()).resources;
console.log(JSON.stringify(report));
await client.close();
