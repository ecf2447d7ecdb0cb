export type CodedError = Error & { code: string };

export function createError(code: string, message: string, ErrorClass: ErrorConstructor = Error): CodedError {
  return Object.assign(new ErrorClass(message), { code });
}

export function createArgumentTypeError(name: string, expectedType: string, value: unknown): CodedError {
  const received = value === null || value === undefined ? String(value) : `type ${typeof value}`;
  const message = `The "${name}" argument must be of type ${expectedType}. Received ${received}`;
  return createError("ERR_INVALID_ARG_TYPE", message, TypeError);
}

export function validateFunction(value: unknown, name: string): void {
  if (typeof value !== "function") throw createArgumentTypeError(name, "function", value);
}
