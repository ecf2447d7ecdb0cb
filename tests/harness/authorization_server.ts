// A real authorization server on a free loopback port, which accepts any login. It prints its issuer URL.
// The arguments are the supported scopes. Only the user "ada" is granted them.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import Provider from "oidc-provider";

const scope = process.argv.slice(2).join(" ");
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

const provider = new Provider(issuer, {
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  scopes: ["openid", "offline_access", ...process.argv.slice(2)],
  features: {
    registration: { enabled: true },
    resourceIndicators: { enabled: true, getResourceServerInfo: () => ({ scope, accessTokenFormat: "jwt" }) },
  },
  formats: {
    customizers: {
      jwt(_context, _token, { payload }) {
        if (payload.sub !== "ada") delete payload.scope;
      },
    },
  },
});
server.on("request", provider.callback());

console.log(JSON.stringify({ issuer }));
process.stdin.resume().on("end", () => process.exit());
