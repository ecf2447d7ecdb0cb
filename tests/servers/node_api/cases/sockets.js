import dns from "node:dns/promises";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { text } from "node:stream/consumers";
import tls from "node:tls";

const host = "127.0.0.1";
const receiveErrorCode = async (socket) => (await once(socket, "error"))[0].code;

async function exchangeLine(socket, line) {
  socket.write(`${line}\n`);
  return text(socket);
}

export const socketCases = {
  async tcp({ tcpPort }) {
    const socket = net.connect(tcpPort, host);
    const names = [];
    for (const name of ["connect", "ready", "end", "finish"]) socket.on(name, () => names.push(name));
    socket.setEncoding("utf8").on("data", (data) => names.push(data));
    socket.setKeepAlive(true, 1000).setNoDelay().write("hello\n");
    return [await once(socket, "close"), names, socket.bytesRead, socket.bytesWritten];
  },
  largeWrite: async ({ tcpPort }) => (await exchangeLine(net.connect(tcpPort, host), "a".repeat(2 << 20))).length,
  hostName: ({ tcpPort }) => exchangeLine(net.connect({ host: "localhost", port: tcpPort }), "name"),
  lookup: () => dns.lookup("localhost", 4),
  refusedConnection: async ({ closedPort }) => (await once(net.connect(closedPort, host), "error"))[0].message,
  async idleTimeout({ tcpPort }) {
    const socket = net.connect({ host, port: tcpPort, timeout: 50 });
    await once(socket, "timeout");
    return socket.destroy().destroyed;
  },
  async tls({ tlsPort, ca }) {
    const socket = tls.connect({ host, port: tlsPort, ca });
    await once(socket, "secureConnect");
    const { subject, issuer, subjectaltname, valid_to, fingerprint256, serialNumber } = socket.getPeerCertificate();
    const fields = [socket.authorized, socket.getProtocol(), subject, issuer, subjectaltname, valid_to];
    return [...fields, fingerprint256, serialNumber, (await exchangeLine(socket, "a".repeat(1 << 20))).length];
  },
  async tlsOverSocket({ tlsPort, ca }) {
    const socket = net.connect(tlsPort, host);
    await once(socket, "connect");
    return exchangeLine(tls.connect({ socket, servername: "localhost", ca: [Buffer.from(ca)] }), "upgraded");
  },
  untrustedCertificate: ({ tlsPort, otherCa }) => receiveErrorCode(tls.connect({ host, port: tlsPort, ca: otherCa })),
  wrongName: ({ tlsPort, ca }) => receiveErrorCode(tls.connect({ host, port: tlsPort, ca, servername: "a.test" })),
  async unverified({ tlsPort, otherCa }) {
    const socket = tls.connect(tlsPort, host, { ca: otherCa, rejectUnauthorized: false });
    return [await exchangeLine(socket, "unverified"), socket.authorized];
  },
  async customIdentityCheck({ tlsPort, ca }) {
    const connect = (checkServerIdentity) =>
      tls.connect({ host, port: tlsPort, ca, servername: "a.test", checkServerIdentity });
    const accepted = await exchangeLine(
      connect((_, certificate) => tls.checkServerIdentity(host, certificate)),
      "accepted",
    );
    return [accepted, (await once(connect(tls.checkServerIdentity), "error"))[0].message];
  },
  async upgrade({ tcpPort }) {
    const headers = { connection: "upgrade", upgrade: "websocket", "sec-websocket-key": "a2V5" };
    const [response, socket, head] = await once(http.get({ host, port: tcpPort, headers }), "upgrade");
    return [response.statusCode, response.headers, Buffer.concat([head, ...(await socket.toArray())]).toString("hex")];
  },
  async webSocket({ tcpPort }) {
    const [event] = await once(new WebSocket(`ws://${host}:${tcpPort}/`), "message");
    return event.data;
  },
};
