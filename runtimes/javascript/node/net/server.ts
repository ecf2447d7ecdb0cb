/** The server of `net`, `tls`, `http` and `https`. It can be created, but `listen` fails. */

import { EventEmitter } from "node:events";
import { createError, createSystemError, markUnsupported } from "../errors.ts";
import { normalizeConnectArguments } from "./socket.ts";

export class Server extends EventEmitter {
  readonly listening = false;

  listen(...args: unknown[]): this {
    const [{ host = "0.0.0.0", port, path }] = normalizeConnectArguments(args);
    const target = path ?? `${host}:${Number(port) || 0}`;
    const error = createSystemError("EACCES", "listen", target, { address: path ?? host, port });
    markUnsupported(error, "listening-socket", target);
    process.nextTick(() => this.emit("error", error));
    return this;
  }

  close(callback?: (error: Error) => void): this {
    if (callback) this.once("close", () => callback(createError("ERR_SERVER_NOT_RUNNING", "Server is not running.")));
    process.nextTick(() => this.emit("close"));
    return this;
  }

  address(): null {
    return null;
  }

  getConnections(callback: (error: null, count: number) => void): this {
    process.nextTick(callback, null, 0);
    return this;
  }

  closeAllConnections(): void {}

  closeIdleConnections(): void {}

  setTimeout(): this {
    return this;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

export function createServer(): Server {
  return new Server();
}
