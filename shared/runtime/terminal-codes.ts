const TERMINAL_CODES =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it removes
  /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;

/** A line without the colours and cursor movements that were meant for a terminal. */
export function plainText(line: string): string {
  return line.replace(TERMINAL_CODES, '');
}

/** A line that cannot move the cursor, and whose colours end with it. So what stands before it stays readable. */
export function onlyColors(line: string): string {
  const kept = line.replace(TERMINAL_CODES, (code) => (/^.\[[\d;:]*m$/.test(code) ? code : ''));
  return kept.includes('\x1b') ? `${kept}\x1b[0m` : kept;
}
