// The imports that the SDK calls. wit/ documents them.

declare module "toolpen:plugin/report@0.1.0" {
  export function progress(done: number, total?: number, message?: string): void;
  export function log(level: import("./wit.js").Level, message: string): void;
}

declare module "toolpen:plugin/changes@0.1.0" {
  export function listChanged(): void;
  export function resourceChanged(uri: string): void;
}

declare module "toolpen:plugin/files@0.1.0" {
  export function folders(): { path: string; writable: boolean }[];
  export function locate(path: string, write: boolean): string;
  export class Draft {
    static open(path: string): Draft;
    static commit(draft: Draft): void;
    write(bytes: Uint8Array): void;
  }
}

declare module "toolpen:plugin/client@0.1.0" {
  type Message = import("./wit.js").Message;
  type Reply = import("./wit.js").Reply;
  export function can(): Record<"form" | "url" | "sampling" | "roots", boolean>;
  export function askForm(key: string, message: string, schema: string): Reply;
  export function askUrl(key: string, message: string, url: string): Reply;
  export function sample(
    key: string,
    request: { messages: Message[]; systemPrompt?: string; maxTokens: number; extra?: string },
  ): { message: Message; model: string; stopReason?: string };
  export function roots(key: string): { uri: string; name?: string }[];
}

declare module "wasi:keyvalue/store@0.2.0-draft2" {
  export function open(identifier: string): Bucket;
  export interface Bucket {
    get(key: string): Uint8Array | undefined;
    set(key: string, value: Uint8Array): void;
    delete(key: string): void;
    listKeys(cursor?: string): { keys: string[]; cursor?: string };
  }
}

declare module "wasi:keyvalue/atomics@0.2.0-draft2" {
  import type { Bucket } from "wasi:keyvalue/store@0.2.0-draft2";
  export function swap(cas: Cas, value: Uint8Array): void;
  export class Cas {
    static new: (bucket: Bucket, key: string) => Cas;
    current(): Uint8Array | undefined;
  }
}

declare module "wasi:cli/environment@0.2.0" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:filesystem/preopens@0.2.0" {
  export function getDirectories(): [Descriptor, string][];
  export interface Descriptor extends Disposable {
    openAt(follow: { symlinkFollow: boolean }, path: string, open: object, flags: { read: boolean }): Descriptor;
    read(length: bigint, offset: bigint): [Uint8Array, boolean];
    readDirectory(): Disposable & { readDirectoryEntry(): { type: string; name: string } | undefined };
  }
}
