// A company's network on loopback: an issuer and an MCP server with certificates from a private CA,
// under names that only the proxy resolves. Run it in a folder that has leaf.key and leaf.pem.
// It prints its addresses as one line of JSON. Each call of the tool ends the token that made it.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import Provider from "oidc-provider";
import { Server as Proxy } from "proxy-chain";

const print = console.log;
console.info = console.log = () => {};

async function listen(name) {
  const server = createServer({ key: readFileSync("leaf.key"), cert: readFileSync("leaf.pem") });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return [server, `https://${name}:${server.address().port}`];
}
const [issuerServer, issuer] = await listen("id.corp.test");
const [toolServer, origin] = await listen("mcp.corp.test");
const resource = `${origin}/mcp`;

const provider = new Provider(issuer, {
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: { getResourceServerInfo: () => ({ scope: "tools", accessTokenFormat: "opaque" }) },
  },
  scopes: ["openid", "offline_access", "tools"],
});

// The user signs in, and agrees to everything.
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "user", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(resource, "tools");
  await provider.interactionFinished(request, response, { login: { accountId: "user" }, consent: { grantId: await grant.save() } });
}
const callback = provider.callback();
issuerServer.on("request", (request, response) => (request.url.startsWith("/interaction/") ? interact : callback)(request, response));

toolServer.on("request", async (request, response) => {
  if (request.url.startsWith("/.well-known/oauth-protected-resource")) {
    response.setHeader("content-type", "application/json");
    return response.end(JSON.stringify({ resource, authorization_servers: [issuer], scopes_supported: ["tools"] }));
  }
  const token = await provider.AccessToken.find(request.headers.authorization?.replace("Bearer ", ""));
  if (!token) {
    const challenge = `Bearer resource_metadata="${origin}/.well-known/oauth-protected-resource"`;
    return response.writeHead(401, { "www-authenticate": challenge }).end();
  }
  const server = new McpServer({ name: "company", version: "1" });
  server.registerTool("whoami", { description: "Names the user" }, async () => {
    await token.destroy();
    return { content: [{ type: "text", text: token.accountId }] };
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response);
});

function dnsLookup(name, options, done) {
  if (!name.endsWith(".corp.test")) return done(new Error(`${name} is outside the company`));
  return options.all ? done(null, [{ address: "127.0.0.1", family: 4 }]) : done(null, "127.0.0.1", 4);
}
const proxy = new Proxy({ host: "127.0.0.1", port: 0, prepareRequestFunction: () => ({ dnsLookup }) });
await proxy.listen();
print(JSON.stringify({ url: resource, proxy: `http://127.0.0.1:${proxy.port}` }));
