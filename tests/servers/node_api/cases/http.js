import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { Readable } from "node:stream";
import { json, text } from "node:stream/consumers";
import util from "node:util";

const receiveJson = async (request) => json((await once(request, "response"))[0]);
const receiveError = async (request) => (await once(request, "error")).map((error) => [error.code, error.message]);

export const httpCases = {
  get: ({ url }) => receiveJson(http.get(`${url}/echo`, { auth: "user:password", headers: { "X-Number": 1 } })),
  secureGet: ({ secureUrl }) => receiveJson(https.get(new URL(`${secureUrl}/echo`), { agent: new https.Agent() })),
  emptyPost: ({ url }) => receiveJson(http.request(`${url}/echo`, { method: "post" }).end()),
  wholeBody: ({ url }) => receiveJson(http.request(`${url}/echo`, { method: "POST" }).end("é")),
  pipedBody: ({ url }) => receiveJson(Readable.from(["a", "b"]).pipe(http.request(`${url}/echo`, { method: "PUT" }))),
  functionAgent({ url }) {
    function LegacyAgent() {
      http.Agent.call(this, { keepAlive: false });
    }
    util.inherits(LegacyAgent, http.Agent);
    return receiveJson(http.get(`${url}/echo`, { agent: new LegacyAgent() }));
  },
  async responseFields({ url }) {
    const [response] = await once(http.get(`${url}/status/404`), "response");
    const { statusCode, statusMessage, headers } = response;
    return [statusCode, statusMessage, headers["content-length"], await text(response), response.complete];
  },
  async eventOrder({ url }) {
    const names = [];
    const request = http.get(`${url}/stream`, (response) => response.on("end", () => names.push("end")).resume());
    for (const name of ["socket", "finish", "response"]) request.on(name, () => names.push(name));
    await once(request, "close");
    return names;
  },
  headerMethods({ url }) {
    const request = http.request(`${url}/echo`).on("error", () => {});
    request.setHeader("A", "1").appendHeader("a", "2").setHeader("B", "3").removeHeader("b");
    const result = [request.getHeaders(), request.getRawHeaderNames(), request.headersSent];
    request.destroy();
    return result;
  },
  timeout({ url }) {
    const request = http.get(`${url}/hang`, { timeout: 50 });
    return receiveError(request.on("timeout", () => request.destroy()));
  },
  abortSignal: ({ url }) => receiveError(http.get(`${url}/hang`, { signal: AbortSignal.timeout(50) })),
  refusedConnection: ({ closedPort }) => receiveError(http.get({ host: "127.0.0.1", port: closedPort })),
  async truncatedBody({ url }) {
    const [response] = await once(http.get(`${url}/truncated`), "response");
    return text(response).catch((error) => [error.code, error.message, response.complete]);
  },
  wrongProtocol: ({ secureUrl }) => Promise.try(http.get, secureUrl).catch((error) => error.message),
};
