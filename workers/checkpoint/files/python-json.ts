const STRING_OR_NOT_FINITE = /"[^"\\]*(?:\\.[^"\\]*)*"|-?Infinity|NaN/g;

/** Python writes NaN and Infinity, which JSON lacks. They become null. */
export function parsePythonJson(text: string): unknown {
  return JSON.parse(text.replace(STRING_OR_NOT_FINITE, (found) => (found.startsWith('"') ? found : 'null')));
}
