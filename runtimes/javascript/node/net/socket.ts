/** `net.Socket`: an outgoing TCP connection, which needs a `tcp` grant. */

import type { LookupAddress } from "node:dns";
import net, { type TcpNetConnectOpts } from "node:net";
import { Duplex, type DuplexOptions } from "node:stream";
import { getBinding } from "../../core/index.ts";
import { type CodedError, createError, createSystemError, createUnsupportedError, markUnsupported } from "../errors.ts";
import { lookup } from "./dns.ts";
import { IdleTimer } from "./idle-timer.ts";
import { type NativeByteStreams, Poller } from "./poller.ts";

interface TcpConnection extends NativeByteStreams {
  getConnectPollable(): number;
  finishConnect(): true | undefined;
  shutdownWrite(): void;
  setKeepAlive(isEnabled: boolean, idleSeconds: number): void;
  getLocalAddress(): [string, number] | undefined;
  close(): void;
}

export type ConnectOptions = Partial<TcpNetConnectOpts> & { path?: string };
export type StreamCallback = (error?: Error | null) => void;

const { TcpConnection } = getBinding<{ TcpConnection: new (address: string, port: number) => TcpConnection }>("tcp");

/** Converts the arguments `(options)`, `(path)` or `(port, host)`, and a trailing listener, to `[options, listener]`. */
export function normalizeConnectArguments(args: unknown[]): [ConnectOptions, (() => void) | undefined] {
  const [first, second] = args;
  const listener = args.findLast((argument) => typeof argument === "function") as (() => void) | undefined;
  if (typeof first === "object" && first !== null) return [first, listener];
  if (typeof first === "string" && Number.isNaN(Number(first))) return [{ path: first }, listener];
  return [{ port: first as number, ...(typeof second === "string" && { host: second }) }, listener];
}

export class Socket extends Duplex {
  connecting = false;
  bytesRead = 0;
  bytesWritten = 0;
  timeout: number | undefined;
  remoteAddress: string | undefined;
  remotePort: number | undefined;
  remoteFamily: string | undefined;
  localAddress: string | undefined;
  localPort: number | undefined;
  /** The host name passed to `connect`, under Node's internal name. */
  _host: string | undefined;
  protected idleTimer = new IdleTimer(this);
  #poller = new Poller();
  #connection: TcpConnection | undefined;
  #keepAlive: [isEnabled: boolean, idleSeconds: number] | undefined;

  constructor(options: DuplexOptions & { fd?: number } = {}) {
    super({ allowHalfOpen: options.allowHalfOpen ?? false, signal: options.signal, emitClose: false });
    if (options.fd !== undefined) throw createUnsupportedError("net.Socket with a file descriptor");
  }

  get pending(): boolean {
    return this.connecting || this.remoteAddress === undefined || this.destroyed;
  }

  get bufferSize(): number {
    return this.writableLength;
  }

  get readyState(): string {
    if (this.connecting) return "opening";
    if (this.readable) return this.writable ? "open" : "readOnly";
    return this.writable ? "writeOnly" : "closed";
  }

  connect(...args: unknown[]): this {
    const [options, listener] = normalizeConnectArguments(args);
    const { path, port: portOption } = options;
    const [host, port] = [options.host || "localhost", Number(portOption)];
    if (!path && !(Number.isInteger(port) && port >= 0 && port < 65536)) {
      throw createError("ERR_SOCKET_BAD_PORT", `Port should be >= 0 and < 65536. Received ${portOption}.`, RangeError);
    }
    if (options.localAddress || options.localPort) throw createUnsupportedError("net.connect with localAddress");
    if (this.destroyed) (this as unknown as { _undestroy(): void })._undestroy();
    if (listener) this.once("connect", listener);
    if (options.keepAlive) this.setKeepAlive(true, options.keepAliveInitialDelay);
    this.connecting = true;
    this._host = host;
    if (path) {
      const error = createSystemError("ENOENT", "connect", path, { address: path });
      process.nextTick(() => this.destroy(markUnsupported(error, "api", "Unix domain sockets")));
      return this;
    }
    const resolveHost = (net.isIP(host) ? lookup : (options.lookup ?? lookup)) as typeof lookup;
    resolveHost(host, { family: options.family, all: true }, (error, result, family) => {
      if (!this.connecting) return;
      const addresses = (Array.isArray(result) ? result : [{ address: result, family }]) as LookupAddress[];
      if (!net.isIP(host)) this.emit("lookup", error, addresses[0]?.address, addresses[0]?.family, host);
      if (error) this.destroy(error);
      else this.#connectToFirst(addresses, port, []);
    });
    return this;
  }

  /** Tries each of `addresses` in turn. `errors` holds the failures of earlier addresses. */
  #connectToFirst([first, ...remaining]: LookupAddress[], port: number, errors: CodedError[]): void {
    if (!this.connecting) return;
    if (!first) {
      this.destroy(
        errors.length === 1 ? errors[0] : Object.assign(new AggregateError(errors), { code: errors[0]?.code }),
      );
      return;
    }
    const { address, family } = first;
    let connection: TcpConnection;
    const attempt = () => {
      connection ??= new TcpConnection(address, port);
      this.#connection = connection;
      return connection.finishConnect();
    };
    const onConnect = () => {
      this.connecting = false;
      [this.remoteAddress, this.remotePort, this.remoteFamily] = [address, port, `IPv${family}`];
      [this.localAddress, this.localPort] = connection.getLocalAddress() ?? [];
      if (this.#keepAlive) connection.setKeepAlive(...this.#keepAlive);
      this.idleTimer.refresh();
      this.emit("connect");
      this.emit("ready");
      this.read(0);
    };
    const onError = ({ code }: CodedError) => {
      connection?.close();
      const error = createSystemError(code, "connect", `${address}:${port}`, { address, port });
      this.#connectToFirst(remaining, port, [...errors, error]);
    };
    this.#poller.poll(attempt, () => connection.getConnectPollable(), onConnect, onError);
  }

  #whenConnected(action: (connection: TcpConnection) => void): void {
    if (this.#connection && !this.connecting) action(this.#connection);
    else this.once("connect", () => this.#connection && action(this.#connection));
  }

  override _read(): void {
    const onChunk = (chunk: Buffer | null) => {
      this.bytesRead += chunk?.length ?? 0;
      this.idleTimer.refresh();
      this.push(chunk);
      // Emits `end` even if nothing consumes the stream.
      if (chunk === null) this.read(0);
    };
    const onError = ({ code }: CodedError) => this.destroy(createSystemError(code, "read"));
    this.#whenConnected((connection) => {
      // Waiting first keeps a fast peer from starving the event loop.
      this.#poller.wait(connection.getReadPollable(), () => this.#poller.read(connection, onChunk, onError));
    });
  }

  override _write(chunk: Buffer, _encoding: string, callback: StreamCallback): void {
    if (!this.#connection && !this.connecting) {
      callback(createError("ERR_SOCKET_CLOSED", "Socket is closed"));
      return;
    }
    this.bytesWritten += chunk.length;
    this.#whenConnected((connection) => {
      this.idleTimer.refresh();
      this.#poller.write(connection, chunk, (error) => callback(error && createSystemError(error.code, "write")));
    });
  }

  override _writev(writes: { chunk: Buffer }[], callback: StreamCallback): void {
    this._write(Buffer.concat(writes.map((write) => write.chunk)), "buffer", callback);
  }

  override _final(callback: StreamCallback): void {
    if (!this.#connection && !this.connecting) {
      callback();
      return;
    }
    this.#whenConnected((connection) => {
      try {
        connection.shutdownWrite();
      } catch {
        // The peer has closed the connection, which the read side reports.
      }
      callback();
    });
  }

  override _destroy(error: Error | null, callback: StreamCallback): void {
    this.connecting = false;
    this.idleTimer.set(0);
    this.#poller.cancel();
    this.#connection?.close();
    this.#connection = undefined;
    callback(error);
    process.nextTick(() => this.emit("close", Boolean(error)));
  }

  setTimeout(milliseconds: number, listener?: () => void): this {
    this.timeout = milliseconds;
    if (!this.destroyed) this.idleTimer.set(milliseconds, listener);
    return this;
  }

  setKeepAlive(isEnabled = false, initialDelay = 0): this {
    this.#keepAlive = [Boolean(isEnabled), Math.max(0, Math.floor(initialDelay / 1000))];
    if (!this.connecting) this.#connection?.setKeepAlive(...this.#keepAlive);
    return this;
  }

  /** WASI has no such option: the host decides. */
  setNoDelay(): this {
    return this;
  }

  address(): object {
    const { localAddress: address, localPort: port } = this;
    return address === undefined ? {} : { address, family: `IPv${net.isIP(address)}`, port };
  }

  destroySoon(): void {
    if (this.writableFinished) this.destroy();
    else this.end(() => this.destroy());
  }

  resetAndDestroy(): this {
    return this.destroy();
  }

  ref(): this {
    this.#poller.setReferenced(true);
    return this;
  }

  unref(): this {
    this.#poller.setReferenced(false);
    return this;
  }
}

export function connect(...args: unknown[]): Socket {
  const [options, listener] = normalizeConnectArguments(args);
  const socket = new Socket(options);
  if (options.timeout) socket.setTimeout(options.timeout);
  return socket.connect(options, listener);
}
