/** `tls.TLSSocket`: the host's TLS client over a TCP socket or any other duplex stream. */

import type { Duplex } from "node:stream";
import type { ConnectionOptions } from "node:tls";
import { getBinding } from "../../core/index.ts";
import { createError, createUnsupportedError } from "../errors.ts";
import { type checkServerIdentity, type PeerCertificate, parseCertificate } from "./certificate.ts";
import { type ConnectOptions, normalizeConnectArguments, Socket, type StreamCallback } from "./socket.ts";

interface TlsSession {
  decrypt(ciphertext: Uint8Array): Uint8Array;
  encrypt(plaintext: Uint8Array): void;
  takeCiphertext(): Uint8Array;
  close(): void;
  getState(): {
    isHandshaking: boolean;
    isPeerClosed: boolean;
    protocolVersion?: string;
    cipherSuite?: string;
    alpnProtocol?: string;
  };
  getPeerCertificates(): Uint8Array[];
  dispose(): void;
}

type TlsOptions = ConnectOptions &
  Omit<ConnectionOptions, "secureContext" | "checkServerIdentity"> & {
    secureContext?: SecureContext;
    checkServerIdentity?: typeof checkServerIdentity;
    isServer?: boolean;
  };

const binding = getBinding<{ createSession(options: object): TlsSession }>("tls");

/** Joins the PEM blocks of a `ca`, `cert` or `key` option. */
function joinPem(option: unknown): string | undefined {
  const blocks = [option || []].flat().map((block) => String(Buffer.from(Object(block).pem ?? block)));
  return blocks.length > 0 ? blocks.join("\n") : undefined;
}

export class SecureContext {
  readonly trustedCertificates: string | undefined;
  readonly clientIdentity: [certificates: string, key: string] | undefined;
  readonly minVersion: string;

  constructor(options: TlsOptions = {}) {
    for (const name of ["pfx", "passphrase", "crl", "pskCallback"] as const) {
      if (options[name]) throw createUnsupportedError(`the TLS option ${name}`);
    }
    const [certificates, key] = [joinPem(options.cert), joinPem(options.key)];
    this.trustedCertificates = joinPem(options.ca);
    this.clientIdentity = certificates && key ? [certificates, key] : undefined;
    this.minVersion = options.minVersion ?? "TLSv1.2";
  }
}

export class TLSSocket extends Socket {
  readonly encrypted = true;
  authorized = false;
  authorizationError: string | null = null;
  alpnProtocol: string | false | null = null;
  servername: string | false | null = null;
  secureConnecting = true;
  #transport: Duplex;
  #options: TlsOptions;
  #context: SecureContext;
  #session: TlsSession | undefined;
  #hasEnded = false;

  constructor(transport?: Duplex, options: TlsOptions = {}) {
    super(options);
    if (options.isServer) throw createUnsupportedError("tls.TLSSocket with isServer", "listening-socket");
    this.#options = { ...options };
    this.#context = options.secureContext ?? new SecureContext(options);
    this.#transport = transport ?? new Socket({ allowHalfOpen: true });
    if (this.#transport instanceof Socket) {
      // In Node, the TLS socket takes over the handle, so listeners of the TCP socket see no ciphertext.
      this.#transport.removeAllListeners("data").allowHalfOpen = true;
      this.connecting = this.#transport.pending;
      this.#copyAddresses();
    }
    this.#transport
      .on("lookup", (...args) => this.emit("lookup", ...args))
      .on("connect", () => this.#handleConnect())
      .on("data", (ciphertext: Buffer) => this.#receive(ciphertext))
      .on("end", () => this.#handleEnd())
      .on("error", (error) => this.destroy(error))
      .on("close", () => (this.#hasEnded ? this.end() : this.destroy()))
      .resume();
  }

  override connect(...args: unknown[]): this {
    const [options, listener] = normalizeConnectArguments(args);
    if (listener) this.once("connect", listener);
    this.#options.host ??= options.host;
    (this.#transport as Socket).connect(options);
    this._start();
    return this;
  }

  #copyAddresses(): void {
    const { remoteAddress, remotePort, remoteFamily, localAddress, localPort } = this.#transport as Socket;
    Object.assign(this, { remoteAddress, remotePort, remoteFamily, localAddress, localPort });
  }

  #handleConnect(): void {
    this.connecting = false;
    this.#copyAddresses();
    this.emit("connect");
    this.emit("ready");
  }

  get #serverName(): string {
    return this.#options.servername || this.#options.host || (this.#transport as Socket)._host || "localhost";
  }

  get #verifiesCertificate(): boolean {
    return (this.#options.rejectUnauthorized ?? process.env.NODE_TLS_REJECT_UNAUTHORIZED !== "0") !== false;
  }

  /** Starts the handshake. Database drivers call it by Node's internal name. */
  _start(): void {
    if (this.#session || this.destroyed) return;
    this.#runSession(() => {
      this.#session = binding.createSession({
        serverName: this.#serverName,
        alpnProtocols: Array.from((this.#options.ALPNProtocols ?? []) as string[], String),
        trustedCertificates: this.#context.trustedCertificates,
        clientIdentity: this.#context.clientIdentity,
        verifiesCertificate: this.#verifiesCertificate,
        verifiesHostname: this.#verifiesCertificate && !this.#options.checkServerIdentity,
      });
    });
  }

  /** Runs `action` and sends the ciphertext that it produced. A failure destroys the socket. */
  #runSession<T>(action: () => T, onSent?: StreamCallback): T | undefined {
    let result: T;
    try {
      result = action();
    } catch (error) {
      this.destroy(error as Error);
      return undefined;
    }
    const ciphertext = this.#session?.takeCiphertext();
    if (ciphertext?.length && this.#transport.writable) this.#transport.write(ciphertext, onSent);
    else onSent?.();
    return result;
  }

  #receive(ciphertext: Buffer): void {
    const session = this.#session;
    const plaintext = session && this.#runSession(() => session.decrypt(ciphertext));
    if (!session || !plaintext) return;
    this.idleTimer.refresh();
    const { isHandshaking, isPeerClosed } = session.getState();
    if (this.secureConnecting && !isHandshaking) this.#finishHandshake(session);
    if (this.destroyed || this.#hasEnded) return;
    this.bytesRead += plaintext.length;
    if (plaintext.length > 0 && !this.push(plaintext)) this.#transport.pause();
    if (isPeerClosed) this.#handleEnd();
  }

  #finishHandshake(session: TlsSession): void {
    const { protocolVersion = "", alpnProtocol } = session.getState();
    let error: Error | undefined;
    if (protocolVersion < this.#context.minVersion) {
      error = createError("ERR_SSL_UNSUPPORTED_PROTOCOL", `${protocolVersion} is below minVersion`);
    } else if (this.#verifiesCertificate) {
      error = this.#options.checkServerIdentity?.(this.#serverName, this.getPeerCertificate(true) as PeerCertificate);
    }
    if (error) {
      this.destroy(error);
      return;
    }
    this.secureConnecting = false;
    this.alpnProtocol = alpnProtocol ?? false;
    this.servername = this.#options.servername || false;
    this.authorized = this.#verifiesCertificate;
    this.authorizationError = this.authorized ? null : "CERTIFICATE_NOT_VERIFIED";
    this.emit("secure");
    this.emit("secureConnect");
  }

  #handleEnd(): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    if (this.secureConnecting) {
      const message = "Client network socket disconnected before secure TLS connection was established";
      this.destroy(createError("ECONNRESET", message));
    } else {
      this.push(null);
      this.read(0);
    }
  }

  /** Delays `action` until the peer is verified, so that no plaintext reaches a peer that `checkServerIdentity` rejects. */
  #whenSecure(action: (session: TlsSession) => void, callback: StreamCallback): void {
    const run = () => this.#runSession(() => this.#session && action(this.#session), callback);
    this._start();
    if (this.secureConnecting) this.once("secure", run);
    else run();
  }

  override _read(): void {
    this.#transport.resume();
  }

  override _write(chunk: Buffer, _encoding: string, callback: StreamCallback): void {
    this.bytesWritten += chunk.length;
    this.idleTimer.refresh();
    this.#whenSecure((session) => session.encrypt(chunk), callback);
  }

  override _final(callback: StreamCallback): void {
    // The peer may have closed the connection already, so a failure to send `close_notify` is no error.
    const endTransport = () => {
      this.#transport.end();
      callback();
    };
    this.#whenSecure((session) => session.close(), endTransport);
  }

  override _destroy(error: Error | null, callback: StreamCallback): void {
    this.#session?.dispose();
    this.#session = undefined;
    // As in Node, this socket's `error` precedes the transport's `close`, which a driver reports as a lost connection.
    super._destroy(error, callback);
    this.#transport.destroy();
  }

  getPeerCertificate(includesChain = false): PeerCertificate | object | null {
    if (!this.#session) return null;
    const chain = this.#session
      .getPeerCertificates()
      .slice(0, includesChain ? undefined : 1)
      .map(parseCertificate);
    for (const [index, issuer] of chain.slice(1).entries())
      Object.assign(chain[index] ?? {}, { issuerCertificate: issuer });
    return chain[0] ?? {};
  }

  getProtocol(): string | null {
    return this.#session?.getState().protocolVersion ?? null;
  }

  getCipher(): object | undefined {
    const name = this.#session?.getState().cipherSuite?.replace("TLS13_", "TLS_");
    return name === undefined ? undefined : { name, standardName: name, version: this.getProtocol() };
  }

  /** The host does not export sessions. */
  getSession(): undefined {}

  isSessionReused(): boolean {
    return false;
  }

  /** The host never renegotiates. */
  disableRenegotiation(): void {}

  /** The host chooses the record size, which `false` reports. */
  setMaxSendFragment(): boolean {
    return false;
  }

  setServername(name: string): void {
    this.#options.servername = name;
  }

  override setKeepAlive(isEnabled?: boolean, initialDelay?: number): this {
    if (this.#transport instanceof Socket) this.#transport.setKeepAlive(isEnabled, initialDelay);
    return this;
  }

  override ref(): this {
    if (this.#transport instanceof Socket) this.#transport.ref();
    return this;
  }

  override unref(): this {
    if (this.#transport instanceof Socket) this.#transport.unref();
    return this;
  }
}

export function connectTls(...args: unknown[]): TLSSocket {
  const [target, listener] = normalizeConnectArguments(args);
  const options: TlsOptions = Object.assign({}, target, ...args.slice(1).filter((item) => typeof item === "object"));
  const socket = new TLSSocket(options.socket, options);
  if (listener) socket.once("secureConnect", listener);
  if (options.timeout) socket.setTimeout(options.timeout);
  if (options.socket) socket._start();
  else socket.connect(options);
  return socket;
}
