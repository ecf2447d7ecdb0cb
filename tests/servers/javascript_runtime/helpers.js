/** Returns the result of `action`, or a description of what it throws. */
export function attempt(action) {
  try {
    return action();
  } catch (error) {
    return [error.name, error.code, error.errcode, error.message];
  }
}

/** Returns seeded generators of integers, elements and strings. */
export function createRandom(seed) {
  let state = seed;
  const getInteger = (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
  const choose = (elements) => elements[getInteger(elements.length)];
  const getText = (pieces, maxCount) => Array.from({ length: getInteger(maxCount + 1) }, () => choose(pieces)).join("");
  return { choose, getInteger, getText };
}
