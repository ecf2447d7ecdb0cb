/** Protocol upgrades such as WebSocket. `wasi:http` has none, so they use a raw connection and need a `tcp` grant. */

import net from "node:net";
import { createError } from "../errors.ts";
import { connect, type Socket } from "../net/socket.ts";
import { connectTls } from "../net/tls-socket.ts";
import { parseAuthority, type RequestHead, type ResponseHead } from "./exchange.ts";

const MAX_HEAD_BYTES = 16 << 10;

/** Sends `head` and returns the socket. When `onResponse` runs, the bytes after the response head are unread. */
export function requestUpgrade(
  head: RequestHead,
  onResponse: (response: ResponseHead) => void,
  onError: (error: Error) => void,
): Socket {
  const [host, port] = parseAuthority(head);
  const servername = net.isIP(host) ? undefined : host;
  const socket = head.isSecure ? connectTls({ host, port, servername }) : connect({ host, port });
  const headerLines = head.rawHeaders.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`)).join("");
  socket.write(`${head.method} ${head.path} HTTP/1.1\r\n${headerLines}\r\n`, "latin1");

  let received = Buffer.alloc(0);
  const onEnd = () => socket.destroy(createError("ECONNRESET", "socket hang up"));
  const onReadable = () => {
    received = Buffer.concat([received, socket.read() ?? Buffer.alloc(0)]);
    const headLength = received.indexOf("\r\n\r\n");
    if (headLength === -1) {
      if (received.length > MAX_HEAD_BYTES) socket.destroy(createError("HPE_HEADER_OVERFLOW", "Header overflow"));
      return;
    }
    socket.off("readable", onReadable).off("end", onEnd).off("error", onError);
    socket.unshift(received.subarray(headLength + 4));
    const [statusLine = "", ...lines] = received.toString("latin1", 0, headLength).split("\r\n");
    const rawHeaders = lines.flatMap((line) => /^([^:]*):\s*(.*?)\s*$/.exec(line)?.slice(1) ?? []);
    // The stream leaves `readable` mode in the next tick.
    process.nextTick(onResponse, { status: Number(statusLine.split(" ")[1]), rawHeaders });
  };
  return socket.on("readable", onReadable).on("end", onEnd).on("error", onError);
}
