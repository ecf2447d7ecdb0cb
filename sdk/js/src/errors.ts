/** The call failed. The message is sent to the model unchanged, so state the cause and the remedy. */
export class Failed extends Error {}

/** The arguments are invalid, and the caller can correct them. */
export class BadArguments extends Failed {}

/** The requested item does not exist. */
export class NotFound extends Failed {}
