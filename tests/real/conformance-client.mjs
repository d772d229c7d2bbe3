// What the conformance suite runs as its client: a router with the scenario's server behind it, and a user who signs in.
// Usage: conformance-client.mjs ROUTER URL

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [router, url] = process.argv.slice(2);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const home = mkdtempSync(join(process.env.HOME, "home-"));
const env = { ...process.env, MCP_ROUTER_HOME: home };
const clientMetadataUrl = "https://conformance-test.local/client-metadata.json";
const oauth = { clientId: context.client_id, clientSecret: context.client_secret, clientMetadataUrl };
if (process.env.MCP_CONFORMANCE_SCENARIO?.startsWith("auth/client-credentials-")) {
  Object.assign(oauth, { grantType: "client_credentials", privateKey: context.private_key_pem });
}
const config = { search: { mode: "keyword" }, timeouts: { connectMs: 120_000 }, mcpServers: { s: { url, oauth } } };
writeFileSync(join(home, "config.json"), JSON.stringify(config));

async function logIn() {
  const login = spawn(router, ["login", "s", "--no-open"], { env, stdio: ["ignore", "pipe", "inherit"] });
  createInterface({ input: login.stdout }).on("line", (line) => line.startsWith("http") && fetch(line).catch(() => login.kill()));
  return (await once(login, "exit"))[0] === 0;
}

const client = new Client({ name: "user", version: "1" }, { capabilities: { elicitation: { form: { applyDefaults: true } }, sampling: {} } });
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }));
let patience = 3;

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  const text = result.content.map((block) => block.text).join("\n");
  console.log(name, JSON.stringify(args), text);
  const needsSignIn = /needs-auth|mcp-router login/.test(text);
  return needsSignIn && patience-- > 0 && (await logIn()) ? call(name, args) : text;
}

const execute = (name, args) => call("execute_tool", { id: `s::${name}`, arguments: args });
const example = (schema) =>
  Object.fromEntries((schema.required ?? []).map((name) => [name, schema.properties[name].type === "string" ? "x" : 1]));

try {
  await client.connect(new StdioClientTransport({ command: router, env }));
  // The suite runs all its scenarios at once, so a start can take long.
  while ((await call("search_tools", {})).includes("Still starting")) await setTimeout(500);
  await call("list_servers", {});
  const names = [...(await call("search_tools", { server: "s", limit: 50 })).matchAll(/^- \[s::(.+?)\]/gm)].map((it) => it[1]);
  const schemaOf = async (name) => JSON.parse(await call("get_tool_schema", { id: `s::${name}` })).inputSchema;
  if (context.toolCalls) {
    for (const { name, arguments: args } of context.toolCalls) await execute(name, args);
  } else if (names.includes("json_schema_echo")) {
    await execute("json_schema_echo", { schema: await schemaOf("json_schema_2020_12_tool") });
  } else {
    for (const name of names) await execute(name, example(await schemaOf(name)));
  }
  const { resources } = await client.listResources();
  for (const { uri } of resources) await client.readResource({ uri }).catch(console.log);
  const { prompts } = await client.listPrompts();
  for (const { name } of prompts.filter((it) => it.name.startsWith("s__"))) await client.getPrompt({ name }).catch(console.log);
} finally {
  await client.close();
  spawnSync(router, ["stop"], { env });
}
