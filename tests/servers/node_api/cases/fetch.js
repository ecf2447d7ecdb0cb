import { Readable } from "node:stream";
import zlib from "node:zlib";
import undici from "undici";

const getJson = async (...args) => (await fetch(...args)).json();
const describeError = (error) => [error.name, error.message, error.cause?.code];

export const fetchCases = {
  defaultHeaders: ({ url }) => getJson(`${url}/echo?a=%20b`),
  httpsHeaders: ({ secureUrl }) => getJson(`${secureUrl}/echo`),
  emptyPost: ({ url }) => getJson(`${url}/echo`, { method: "POST" }),
  textBody: ({ url }) => getJson(`${url}/echo`, { method: "PUT", body: "é😀", headers: { "X-Latin": "é" } }),
  formBody: ({ url }) => getJson(`${url}/echo`, { method: "POST", body: new URLSearchParams({ a: "b c" }) }),
  streamBody({ url }) {
    const body = ReadableStream.from([Buffer.from("one"), Buffer.from("two")]);
    return getJson(`${url}/echo`, { method: "POST", body, duplex: "half" });
  },
  async largeBody({ url }) {
    const response = await fetch(`${url}/reflect/identity`, { method: "POST", body: Buffer.alloc(3 << 20, "ab") });
    return Buffer.alloc(3 << 20, "ab").equals(await response.bytes());
  },
  async multipartBody({ url }) {
    const body = new FormData();
    body.append("field", "value");
    body.append("file", new File(["contents"], "a.txt", { type: "text/plain" }));
    const request = await getJson(`${url}/echo`, { method: "POST", body });
    const parsed = await new Response(request.body, { headers: request.headers }).formData();
    return [parsed.get("field"), parsed.get("file").name, await parsed.get("file").text()];
  },
  decompression({ url }) {
    const { gzipSync: gzip, deflateSync: deflate, brotliCompressSync: br, zstdCompressSync: zstd } = zlib;
    const text = Array.from({ length: 20000 }, (_, index) => index).join();
    const requests = Object.entries({ gzip, deflate, br, zstd }).map(async ([encoding, compress]) => {
      const response = await fetch(`${url}/reflect/${encoding}`, { method: "POST", body: compress(text) });
      return (await response.text()) === text;
    });
    return Promise.all(requests);
  },
  async redirects({ url }) {
    const followed = await fetch(`${url}/redirect/302`, { method: "POST", body: "a" });
    const manual = await fetch(`${url}/redirect/307`, { redirect: "manual" });
    const repeated = await getJson(`${url}/redirect/307`, { method: "POST", body: "a" });
    return [followed.redirected, followed.url, await followed.json(), manual.headers.get("location"), repeated];
  },
  async responseFields({ url }) {
    const response = await fetch(`${url}/status/404`);
    const copy = response.clone();
    const fields = [response.ok, response.statusText, response.bodyUsed, await response.text(), response.bodyUsed];
    return [...fields, await copy.text(), await response.text().catch(describeError)];
  },
  async streamedResponse({ url }) {
    const { body } = await fetch(`${url}/stream`);
    const text = (await Array.fromAsync(body.pipeThrough(new TextDecoderStream()))).join("");
    return [text, (await Readable.fromWeb((await fetch(`${url}/stream`)).body).toArray()).join("")];
  },
  timeout: ({ url }) => fetch(`${url}/hang`, { signal: AbortSignal.timeout(50) }).catch(describeError),
  async abortDuringBody({ url }) {
    const controller = new AbortController();
    const response = await fetch(`${url}/partial`, { signal: controller.signal });
    setTimeout(() => controller.abort(), 10);
    return response.text().catch(describeError);
  },
  refusedConnection: ({ closedPort }) => fetch(`http://127.0.0.1:${closedPort}/`).catch(describeError),
  dataUrl: async () => (await fetch("data:text/plain;base64,aGk=")).text(),
  async undiciPackage({ url }) {
    const dispatcher = new undici.Agent({ connect: { timeout: 10000 } });
    const response = await undici.request(`${url}/echo`, { method: "POST", body: "a", dispatcher });
    const pooled = await new undici.Pool(url).request({ method: "GET", path: "/status/201" });
    const fetched = await undici.fetch(`${url}/echo`, { method: "POST", body: "b", dispatcher });
    return [await response.body.json(), pooled.statusCode, await pooled.body.text(), await fetched.json()];
  },
};
