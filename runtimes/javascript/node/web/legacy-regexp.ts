/** `RegExp.$1` and the other legacy properties, from the match that `engine/last_match.c` records. */

import { getBinding } from "../../core/index.ts";

const { getLastMatch } = getBinding<{
  getLastMatch(group: number): [input: string | undefined, start: number, end: number];
}>("engine");

const LAST_GROUP = 10;

function defineProperties(
  names: string[],
  group: number,
  select: (input: string, start: number, end: number) => string,
) {
  const get = () => {
    const [input = "", start, end] = getLastMatch(group);
    return select(input, start, end);
  };
  for (const name of names) Object.defineProperty(RegExp, name, { get, set() {}, configurable: true });
}

const selectGroup = (input: string, start: number, end: number) => input.slice(start, end);
for (let group = 1; group <= 9; group++) defineProperties([`$${group}`], group, selectGroup);
defineProperties(["lastMatch", "$&"], 0, selectGroup);
defineProperties(["lastParen", "$+"], LAST_GROUP, selectGroup);
defineProperties(["input", "$_"], 0, (input) => input);
defineProperties(["leftContext", "$`"], 0, (input, start) => input.slice(0, start));
defineProperties(["rightContext", "$'"], 0, (input, _start, end) => input.slice(end));
