// An official TypeScript client, remote-controlled: each request on stdin is made through the SDK's own method.
// Usage: client.mjs 1|2 REVISION COMMAND

import { createInterface } from "node:readline";

const [major, revision, command] = process.argv.slice(2);
const say = (message) => console.log(JSON.stringify(message));
const identity = { name: `typescript-${major}`, version: "1" };
const capabilities = { elicitation: { form: {}, url: {} }, sampling: {} };
const elicit = () => ({ action: "accept", content: { name: "Lovelace" } });
const sample = () => ({ role: "assistant", model: "m", content: { type: "text", text: "forty-two" } });
const options = { onprogress: (params) => say({ method: "notifications/progress", params }) };

async function firstSdk() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const types = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(identity, { capabilities });
  client.setRequestHandler(types.ElicitRequestSchema, elicit);
  client.setRequestHandler(types.CreateMessageRequestSchema, sample);
  const transport = new StdioClientTransport({ command, env: process.env });
  let agreed;
  transport.setProtocolVersion = (version) => (agreed = version);
  await client.connect(transport);
  return { client, agreed, callTool: (params) => client.callTool(params, undefined, options) };
}

async function secondSdk() {
  const { Client } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const client = new Client(identity, { capabilities, versionNegotiation: { mode: revision === "2026-07-28" ? "auto" : "legacy" } });
  client.setRequestHandler("elicitation/create", elicit);
  client.setRequestHandler("sampling/createMessage", sample);
  await client.connect(new StdioClientTransport({ command, env: process.env }));
  return { client, agreed: client.getNegotiatedProtocolVersion(), callTool: (params) => client.callTool(params, options) };
}

const { client, agreed, callTool } = await (major === "1" ? firstSdk() : secondSdk());
const methods = {
  initialize: () => ({ protocolVersion: agreed, instructions: client.getInstructions() }),
  "tools/list": () => client.listTools(),
  "tools/call": callTool,
  "prompts/list": () => client.listPrompts(),
  "prompts/get": (params) => client.getPrompt(params),
  "resources/list": () => client.listResources(),
  "resources/read": (params) => client.readResource(params),
  "completion/complete": (params) => client.complete(params),
};
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  try {
    say({ id, result: await methods[method](params) });
  } catch (error) {
    say({ id, error: String(error) });
  }
}
await client.close();
