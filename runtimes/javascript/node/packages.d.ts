// The parts of the npm dependencies that this directory uses, so that `tsc` needs no installation of them.

declare module "undici";
declare module "undici/lib/core/symbols.js";
declare module "picomatch/posix";
declare module "temporal-polyfill/implementation";
declare module "urlpattern-polyfill/urlpattern";
declare module "@formatjs/*";

declare module "undici/lib/core/request.js" {
  export default class Request {
    constructor(origin: string, options: object, handler: object);
    method: string;
    path: string;
    upgrade: string | null;
    /** Alternating names and values. */
    headers: (string | string[])[];
    body: unknown;
    contentLength: number | null;
    contentType: string | null;
    headersTimeout?: number;
    bodyTimeout?: number;
    aborted: boolean;
    completed: boolean;
    onRequestStart(abort: (error?: Error) => void, context: null): void;
    onBodySent(chunk: unknown): void;
    onRequestSent(): void;
    onRequestUpgrade(status: number, rawHeaders: string[], socket: object): void;
    onResponseStarted(): void;
    /** Returns `false` to pause the response until `resume` is called, as does `onResponseData`. */
    onResponseStart(status: number, rawHeaders: string[], resume: () => void, statusText: string): boolean;
    onResponseData(chunk: Buffer): boolean;
    onResponseEnd(rawTrailers: string[]): void;
    onResponseError(error: Error): void;
  }
}
