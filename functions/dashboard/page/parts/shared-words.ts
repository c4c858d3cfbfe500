/** The words that all of several names have, and that so tell none of them apart. */
export function sharedWords(names: string[][]): string[] {
  const [first = [], ...others] = names;
  return others.length > 0 ? first.filter((word) => others.every((words) => words.includes(word))) : [];
}
