import { closest, distance } from 'fastest-levenshtein';

/** A question to follow the sentence that calls a name unknown. */
export function suggestion(unknown: string, known: string[]): string {
  if (known.length === 0) return '';
  const typed = unknown.slice(0, 80).toLowerCase();
  const nearest = closest(typed, known);
  // "script" is far from "training_script" letter by letter, and still plainly meant.
  const containing = known.find((name) => typed.length > 2 && (name.includes(typed) || typed.includes(name)));
  return ` Did you mean "${distance(typed, nearest) <= 2 ? nearest : (containing ?? nearest)}"?`;
}
