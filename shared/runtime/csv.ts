import { plainText } from './terminal-codes.js';
import { numberIn, type Value } from './values.js';

// Spreadsheets run a cell that starts so, even in quotes. Some first drop spaces, or take the full-width signs for these.
const FORMULA_START = /^(\s*[-=+@＝＋－＠]|[\t\n])/;
// A spreadsheet may also split at semicolons and tabs.
const NEEDS_QUOTES = /[",;\t\n]|^\s|\s$/;
// Without it, Excel reads UTF-8 in the machine's old code page.
const BYTE_ORDER_MARK = '\ufeff';

function cellOf(value: Value | undefined): string {
  if (typeof value !== 'string') return String(value ?? '');
  if (value.startsWith('-') && numberIn(value) !== undefined) return value;
  const plain = plainText(value.replace(/\r\n?/g, '\n'));
  const text = FORMULA_START.test(plain) ? `'${plain}` : plain;
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** RFC 4180, in which text stays text for a spreadsheet and does nothing to a terminal. */
export function toCsv(rows: (Value | undefined)[][]): string {
  const text = rows.map((row) => `${row.map(cellOf).join(',')}\r\n`).join('');
  return /\P{ASCII}/u.test(text) ? BYTE_ORDER_MARK + text : text;
}
