/** The certificate objects of `node:tls`. The host has parsed the DER already, and it verifies the chain. */

import crypto from "node:crypto";
import net from "node:net";
import { createError } from "../errors.ts";

interface DerValue {
  tag: number;
  contents: Buffer;
}

export interface PeerCertificate {
  subject: Record<string, string | string[]>;
  subjectaltname?: string;
  issuerCertificate?: PeerCertificate;
  [property: string]: unknown;
}

/** The keys are object identifiers in hexadecimal DER. */
const ATTRIBUTE_NAMES: Record<string, string> = {
  "550403": "CN",
  "550406": "C",
  "550407": "L",
  "550408": "ST",
  "55040a": "O",
  "55040b": "OU",
  "2a864886f70d010901": "emailAddress",
};
const SUBJECT_ALTERNATIVE_NAME_OID = "551d11";
const TAGS = { version: 0xa0, extensions: 0xa3, utcTime: 0x17, dnsName: 0x82, ipAddress: 0x87 };

function parseChildren(parent: Pick<DerValue, "contents"> | undefined): DerValue[] {
  const children: DerValue[] = [];
  for (let bytes = parent?.contents; bytes?.length;) {
    const firstLengthByte = bytes.readUint8(1);
    const lengthSize = firstLengthByte < 0x80 ? 0 : firstLengthByte - 0x80;
    const end = 2 + lengthSize + (lengthSize === 0 ? firstLengthByte : bytes.readUintBE(2, lengthSize));
    children.push({ tag: bytes.readUint8(0), contents: bytes.subarray(2 + lengthSize, end) });
    bytes = bytes.subarray(end);
  }
  return children;
}

function parseName(name: DerValue | undefined): PeerCertificate["subject"] {
  const attributes: PeerCertificate["subject"] = Object.create(null);
  for (const [oid, value] of parseChildren(name).flatMap(parseChildren).map(parseChildren)) {
    const key = ATTRIBUTE_NAMES[oid?.contents.toString("hex") ?? ""];
    const text = String(value?.contents);
    if (key) attributes[key] = attributes[key] === undefined ? text : [attributes[key], text].flat();
  }
  return attributes;
}

/** Formats a time as OpenSSL does: `Jan  7 13:00:00 2027 GMT`. */
function formatTime({ tag, contents }: DerValue): string {
  const century = tag === TAGS.utcTime ? (String(contents) < "50" ? "20" : "19") : "";
  const isoTime = `${century}${contents}`.replace(/^(.{4})(..)(..)(..)(..)/, "$1-$2-$3T$4:$5:");
  const [, day, month, year, time] = new Date(isoTime).toUTCString().split(" ");
  return `${month} ${day?.replace(/^0/, " ")} ${time} ${year} GMT`;
}

function formatAlternativeName({ tag, contents }: DerValue): string[] {
  // A name with a comma could pass for two entries.
  if (tag === TAGS.dnsName) return /^[\w*.-]+$/.test(String(contents)) ? [`DNS:${contents}`] : [];
  if (tag !== TAGS.ipAddress) return [];
  const words = contents.toString("hex").toUpperCase().match(/.{4}/g) ?? [];
  const ipv6Address = words.map((word) => word.replace(/^0{1,3}/, "")).join(":");
  return [`IP Address:${contents.length === 4 ? contents.join(".") : ipv6Address}`];
}

export function parseCertificate(der: Uint8Array): PeerCertificate {
  const raw = Buffer.from(der);
  const [signedPart] = parseChildren(parseChildren({ contents: raw })[0]);
  const fields = parseChildren(signedPart).filter((field) => field.tag !== TAGS.version);
  const [serialNumber, , issuer, validity, subject] = fields;
  const [validFrom, validTo] = parseChildren(validity).map(formatTime);
  const [extensions] = parseChildren(fields.find((field) => field.tag === TAGS.extensions));
  const alternativeNames = parseChildren(extensions)
    .map(parseChildren)
    .find(([oid]) => oid?.contents.toString("hex") === SUBJECT_ALTERNATIVE_NAME_OID);
  const [nameList] = parseChildren(alternativeNames?.at(-1));
  const getFingerprint = (hash: string) => crypto.hash(hash, raw).toUpperCase().match(/../g)?.join(":");
  return {
    subject: parseName(subject),
    issuer: parseName(issuer),
    ...(nameList && { subjectaltname: parseChildren(nameList).flatMap(formatAlternativeName).join(", ") }),
    valid_from: validFrom,
    valid_to: validTo,
    fingerprint: getFingerprint("sha1"),
    fingerprint256: getFingerprint("sha256"),
    fingerprint512: getFingerprint("sha512"),
    serialNumber: serialNumber?.contents.toString("hex").toUpperCase().replace(/^00/, ""),
    raw,
  };
}

function matchesDnsName(hostname: string, pattern: string): boolean {
  const [labels, patternLabels] = [hostname, pattern].map((name) => name.toLowerCase().replace(/\.$/, "").split("."));
  if (!labels || labels.length !== patternLabels?.length) return false;
  const hasWildcard = patternLabels[0] === "*" && patternLabels.length > 2;
  return labels.every((label, index) => label === patternLabels[index] || (index === 0 && hasWildcard));
}

function normalizeIpAddress(address: string): string {
  return net.isIPv6(address) ? new URL(`http://[${address}]`).hostname : address;
}

export function checkServerIdentity(hostname: string, certificate: PeerCertificate): Error | undefined {
  const entries = certificate.subjectaltname?.split(", ") ?? [];
  const getNames = (prefix: string) =>
    entries.filter((entry) => entry.startsWith(prefix)).map((entry) => entry.slice(prefix.length));
  let reason: string;
  if (net.isIP(hostname)) {
    const addresses = getNames("IP Address:");
    if (addresses.map(normalizeIpAddress).includes(normalizeIpAddress(hostname))) return undefined;
    reason = `IP: ${hostname} is not in the cert's list: ${addresses.join(", ")}`;
  } else if (getNames("DNS:").length > 0) {
    if (getNames("DNS:").some((name) => matchesDnsName(hostname, name))) return undefined;
    reason = `Host: ${hostname}. is not in the cert's altnames: ${certificate.subjectaltname}`;
  } else {
    const commonNames = [certificate.subject?.CN ?? []].flat();
    if (commonNames.some((name) => matchesDnsName(hostname, name))) return undefined;
    reason = `Host: ${hostname}. is not cert's CN: ${commonNames}`;
  }
  const error = createError(
    "ERR_TLS_CERT_ALTNAME_INVALID",
    `Hostname/IP does not match certificate's altnames: ${reason}`,
  );
  return Object.assign(error, { reason, host: hostname, cert: certificate });
}
