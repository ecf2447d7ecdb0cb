/** `node:net`, `node:tls` and `node:dgram`. */

import net from "node:net";
import { defineBuiltin } from "../../core/index.ts";
import { createUnsupportedFunction, createUnsupportedFunctions } from "../errors.ts";
import { checkServerIdentity } from "./certificate.ts";
import { createServer, Server } from "./server.ts";
import { connect, normalizeConnectArguments, Socket } from "./socket.ts";
import { connectTls, SecureContext, TLSSocket } from "./tls-socket.ts";

Object.assign(net, {
  Socket,
  Stream: Socket,
  Server,
  connect,
  createConnection: connect,
  createServer,
  BoundSocket: createUnsupportedFunction("net.BoundSocket", "listening-socket"),
  _normalizeArgs: normalizeConnectArguments,
});

defineBuiltin("tls", () => ({
  CLIENT_RENEG_LIMIT: 3,
  CLIENT_RENEG_WINDOW: 600,
  DEFAULT_CIPHERS: "TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256",
  DEFAULT_ECDH_CURVE: "auto",
  DEFAULT_MIN_VERSION: "TLSv1.2",
  DEFAULT_MAX_VERSION: "TLSv1.3",
  // The runtime bundles no certificates: the host trusts those of the system.
  rootCertificates: Object.freeze([]),
  SecureContext,
  Server,
  TLSSocket,
  checkServerIdentity,
  connect: connectTls,
  createSecureContext: (options?: object) => new SecureContext(options),
  createServer,
  ...createUnsupportedFunctions(
    "tls",
    "convertALPNProtocols getCACertificates getCertificateCompressionAlgorithms getCiphers setDefaultCACertificates",
  ),
}));

defineBuiltin("dgram", () => createUnsupportedFunctions("dgram", "createSocket Socket"));
