/** `node:child_process` and `node:cluster`. Every program fails to start, as a missing one does in Node. */

import { EventEmitter } from "node:events";
import { Readable, Writable } from "node:stream";
import util from "node:util";
import { defineBuiltin } from "../../core/index.ts";
import { createArgumentTypeError, createSystemError, createUnsupportedFunctions, markUnsupported } from "../errors.ts";

interface SpawnOptions {
  shell?: boolean | string;
  stdio?: string | unknown[];
}

type ExecCallback = (error: Error, stdout: string, stderr: string) => void;

const ENOENT_ERRNO = -2;

/** Parses the arguments after the command: `([args], [options], [callback])`. */
function parseArguments(rest: unknown[]) {
  return {
    args: (rest.find(Array.isArray) ?? []) as string[],
    options: (rest.find((item) => item && typeof item === "object" && !Array.isArray(item)) ?? {}) as SpawnOptions,
    callback: rest.find((item) => typeof item === "function") as ExecCallback | undefined,
  };
}

function createSpawnError(syscall: string, command: string, args: string[], usesShell: boolean): Error {
  if (typeof command !== "string") throw createArgumentTypeError("file", "string", command);
  // The rest of a shell command may hold a secret.
  const program = usesShell ? (command.trim().split(/\s/)[0] ?? "") : command;
  const error = createSystemError("ENOENT", `${syscall} ${program}`, "", { path: program, spawnargs: args });
  return markUnsupported(error, "subprocess", program);
}

class ChildProcess extends EventEmitter {
  pid = undefined;
  connected = false;
  killed = false;
  exitCode: number | null = null;
  signalCode = null;
  stdin: Writable | null = null;
  stdout: Readable | null = null;
  stderr: Readable | null = null;
  stdio: unknown[] = [];

  kill(): boolean {
    return false;
  }

  ref(): void {}

  unref(): void {}

  [Symbol.dispose](): void {}
}

function spawn(command: string, ...rest: unknown[]): ChildProcess {
  const { args, options } = parseArguments(rest);
  const error = createSpawnError("spawn", command, args, Boolean(options.shell));
  const isPiped = (fd: number) =>
    ((Array.isArray(options.stdio) ? options.stdio[fd] : options.stdio) ?? "pipe") === "pipe";
  const child = Object.assign(new ChildProcess(), { spawnfile: command, spawnargs: [command, ...args] });
  child.stdin = isPiped(0) ? new Writable({ write: (_chunk, _encoding, callback) => callback() }) : null;
  child.stdout = isPiped(1) ? new Readable({ read() {} }) : null;
  child.stderr = isPiped(2) ? new Readable({ read() {} }) : null;
  child.stdio = [child.stdin, child.stdout, child.stderr];
  process.nextTick(() => {
    child.exitCode = ENOENT_ERRNO;
    child.stdin?.destroy();
    for (const stream of [child.stdout, child.stderr]) stream?.resume().push(null);
    setImmediate(() => child.emit("close", ENOENT_ERRNO, null));
    if (child.listenerCount("error") > 0) {
      child.emit("error", error);
    } else {
      // A server that starts Node itself, as update checks do, expects no error. Node would end the server here.
      process.emitWarning(error);
      child.emit("exit", ENOENT_ERRNO, null);
    }
  });
  return child;
}

function createExecFunction(usesShell: boolean) {
  function execute(command: string, ...rest: unknown[]): ChildProcess {
    const { args, options, callback } = parseArguments(rest);
    return spawn(command, args, { shell: usesShell || options.shell }).on("error", (error) => {
      callback?.(Object.assign(error, { cmd: [command, ...args].join(" ") }), "", "");
    });
  }
  function executeAsync(command: string, ...rest: unknown[]): Promise<unknown> {
    const { promise, reject } = Promise.withResolvers();
    const onExit: ExecCallback = (error, stdout, stderr) => reject(Object.assign(error, { stdout, stderr }));
    return Object.assign(promise, { child: execute(command, ...rest, onExit) });
  }
  return Object.defineProperty(execute, util.promisify.custom, { value: executeAsync });
}

function spawnSync(command: string, ...rest: unknown[]) {
  const { args, options } = parseArguments(rest);
  const error = createSpawnError("spawnSync", command, args, Boolean(options.shell));
  return { error, status: null, signal: null, output: null, pid: 0, stdout: undefined, stderr: undefined };
}

function execFileSync(command: string, ...rest: unknown[]): never {
  const { error, ...result } = spawnSync(command, ...rest);
  throw Object.assign(error, result);
}

defineBuiltin("child_process", () => ({
  ChildProcess,
  exec: createExecFunction(true),
  execFile: createExecFunction(false),
  execFileSync,
  execSync: (command: string) => execFileSync(command, { shell: true }),
  fork: (modulePath: string | URL) => spawn(process.execPath, [String(modulePath)], { stdio: "inherit" }),
  spawn,
  spawnSync,
}));

defineBuiltin("cluster", () =>
  Object.assign(new EventEmitter(), {
    isWorker: false,
    isMaster: true,
    isPrimary: true,
    workers: {},
    settings: {},
    SCHED_NONE: 1,
    SCHED_RR: 2,
    schedulingPolicy: 2,
    ...createUnsupportedFunctions("cluster", "Worker setupPrimary setupMaster fork disconnect", "subprocess"),
  }),
);
