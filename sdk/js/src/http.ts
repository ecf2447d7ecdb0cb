/** HTTP and HTTPS requests to the granted hosts. */

const MAX_REDIRECTS = 10;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
const CREDENTIAL_HEADERS = ["authorization", "cookie", "proxy-authorization"];

const engineFetch = globalThis.fetch;

/** Replaces the global `fetch`, because the engine's implementation does not follow redirects. */
export async function fetch(input: RequestInfo | URL, init: RequestInit = {}): Promise<Response> {
  const request = new Request(input, init);
  const headers = new Headers(request.headers);
  let { method } = request;
  let url = new URL(request.url);
  let body = request.body ? await request.arrayBuffer() : undefined;

  for (let redirectCount = 0; redirectCount <= MAX_REDIRECTS; redirectCount++) {
    const response = await engineFetch(url, { method, headers, body, signal: init.signal }).catch((cause) => {
      throw init.signal?.aborted
        ? cause
        : new TypeError(`The request to ${url.host} failed: ${cause.message}`, { cause });
    });
    const { status } = response;
    const location =
      REDIRECT_STATUSES.includes(status) && init.redirect !== "manual" ? response.headers.get("location") : null;
    if (location === null) return Object.defineProperty(response, "redirected", { value: redirectCount > 0 });
    if (init.redirect === "error") throw new TypeError(`${url.host} responded with a redirect.`);

    const nextUrl = new URL(location, url);
    if (nextUrl.origin !== url.origin) for (const name of CREDENTIAL_HEADERS) headers.delete(name);
    if ((status === 303 && method !== "HEAD") || (status < 303 && method === "POST")) {
      [method, body] = ["GET", undefined];
      for (const name of [...headers.keys()]) if (name.startsWith("content-")) headers.delete(name);
    }
    url = nextUrl;
  }
  throw new TypeError(`The request was redirected more than ${MAX_REDIRECTS} times.`);
}
