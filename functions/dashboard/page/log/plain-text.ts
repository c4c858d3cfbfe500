// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it removes
const TERMINAL_CODES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|[\x00-\x08\x0b-\x1f\x7f]/g;

/** A line without the colours and cursor movements that were meant for a terminal. */
export function plainText(line: string): string {
  return line.replace(TERMINAL_CODES, '');
}
