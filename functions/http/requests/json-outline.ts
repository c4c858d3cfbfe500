import { badRequest } from '../../api-error.js';

/** What is known of a piece of JSON before it is parsed. */
export interface JsonSize {
  /** Its size without white space is at least this. */
  leastBytes: number;
  /** How many objects and lists it has. Parsed, each takes some twenty times the room of its text. */
  containers: number;
}

/** An object or list that is an entry of a list of the outermost object, as a job is in `{"jobs": [...]}`. */
export interface Entry extends JsonSize {
  /** Where its list starts. */
  list: number;
  start: number;
  end: number;
}

interface Limits {
  what: string;
  maxDepth: number;
  /** Measures entries apart from the rest. `tooMany` is thrown for more than `most` of them. */
  entries?: { most: number; tooMany(): Error };
}

const ENTRY_DEPTH = 3;

/** Measures JSON in one pass that builds none of its values. It finds no faults of syntax. */
export function outlineJson(
  text: string,
  { what, maxDepth, entries: apart }: Limits,
): { rest: JsonSize; entries: Entry[] } {
  const rest: JsonSize = { leastBytes: 0, containers: 0 };
  const entries: Entry[] = [];
  let [depth, list, commas] = [0, -1, 0];
  let entry: Entry | undefined;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    const isInList = apart && list >= 0 && depth === ENTRY_DEPTH - 1;
    if (character === '"') {
      // An escape stands for at least one byte.
      const size = entry ?? rest;
      for (at++; at < text.length && text[at] !== '"'; at++) {
        if (text[at] === '\\') at += text[at + 1] === 'u' ? 5 : 1;
        size.leastBytes++;
      }
    } else if (character === '{' || character === '[') {
      if (++depth > maxDepth)
        throw badRequest(`${what} is nested more than ${maxDepth} deep (BATON_MAX_JSON_DEPTH).`);
      if (depth === ENTRY_DEPTH - 1) {
        // Only the last list is exempt, or many short ones could make up a huge body.
        rest.leastBytes += 2 * commas;
        [list, commas] = [character === '[' ? at : -1, 0];
      }
      if (isInList) {
        entry = { list, start: at, end: text.length, leastBytes: 0, containers: 0 };
        if (entries.push(entry) > apart.most) throw apart.tooMany();
      }
      (entry ?? rest).containers++;
    } else if (character === '}' || character === ']') {
      if (depth-- === ENTRY_DEPTH && entry) [entry.end, entry] = [at + 1, undefined];
    } else if (character === ',') {
      // A comma, and at least one byte of the value after it that is not counted elsewhere.
      if (!isInList) (entry ?? rest).leastBytes += 2;
      else if (++commas >= apart.most) throw apart.tooMany();
    }
  }
  return { rest, entries };
}
