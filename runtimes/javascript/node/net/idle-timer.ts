/** The inactivity timeout behind `socket.setTimeout`. */

import type { EventEmitter } from "node:events";

export class IdleTimer {
  #socket: EventEmitter;
  #timer: NodeJS.Timeout | undefined;

  constructor(socket: EventEmitter) {
    this.#socket = socket;
  }

  /** Makes the socket emit `timeout` after `milliseconds` without a call of `refresh`. 0 disables the timer. */
  set(milliseconds: number, listener?: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = milliseconds > 0 ? setTimeout(() => this.#socket.emit("timeout"), milliseconds).unref() : undefined;
    if (listener && milliseconds > 0) this.#socket.once("timeout", listener);
    else if (listener) this.#socket.off("timeout", listener);
  }

  refresh(): void {
    this.#timer?.refresh();
  }
}
