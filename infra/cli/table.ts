import { type Color, harmless, paint, print } from './terminal.js';

export type Cell = string | null | { text: string; color: Color | undefined };

const GAP = '  ';
const NARROWEST_LAST_COLUMN = 20;
const TWO_COLUMNS_WIDE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}]/gu;

/** A mark that turns the direction of text would also turn the cells after it. */
function textOf(cell: Cell | undefined): string {
  return harmless(typeof cell === 'string' ? cell : (cell?.text ?? '')).replace(
    /[\s\p{Bidi_Control}]+/gu,
    ' ',
  );
}

function widthOf(text: string): number {
  return [...text.replace(TWO_COLUMNS_WIDE, '  ').replace(/\p{Mn}/gu, '')].length;
}

/** Those that are not empty throughout. */
function filledColumns(headings: string[], rows: Cell[][]): { index: number; width: number }[] {
  const all = [headings, ...rows];
  return headings
    .map((_, index) => ({
      index,
      width: all.reduce((most, row) => Math.max(most, widthOf(textOf(row[index]))), 0),
    }))
    .filter(({ index }) => rows.some((row) => textOf(row[index])));
}

function terminalWidth(): number {
  return process.stdout.columns || Number.POSITIVE_INFINITY;
}

/**
 * Aligned columns. One that is empty throughout is left out, and a terminal's last column is cut to fit.
 * With `whole`, it gets a line of its own instead.
 */
export function printTable(
  headings: string[],
  rows: Cell[][],
  { whole = false, width: lineWidth = terminalWidth() } = {},
): void {
  const all = [headings.map((text): Cell => ({ text, color: 'dim' })), ...rows];
  const columns = filledColumns(headings, rows);
  const used = columns.slice(0, -1).reduce((sum, { width }) => sum + width + GAP.length, 0);
  const room = Math.max(NARROWEST_LAST_COLUMN, lineWidth - used);

  const fit = (text: string): string => {
    if (text.length <= room) return text;
    return whole ? `\n${GAP}${text}` : `${text.slice(0, room - 1)}…`;
  };

  const lines = all.map((row) => {
    const cells = columns.map(({ index, width }, position) => {
      const cell = row[index];
      const isLast = position === columns.length - 1;
      const text = textOf(cell) || (isLast ? '' : '-');
      const fitted = isLast ? fit(text) : text + ' '.repeat(width - widthOf(text));
      return paint(typeof cell === 'string' ? undefined : cell?.color, fitted);
    });
    return cells.join(GAP).trimEnd();
  });
  print(lines.join('\n'));
}

/** Cuts nothing. The columns that a terminal has no room for follow below, after the first column once more. */
export function printWideTable(headings: string[], rows: Cell[][]): void {
  const [first, ...others] = filledColumns(headings, rows);
  if (!first) return;
  const parts: number[][] = [];
  let used = 0;
  for (const { index, width } of others) {
    if (parts.length === 0 || used + GAP.length + width > terminalWidth()) {
      parts.push([first.index]);
      used = first.width;
    }
    parts.at(-1)?.push(index);
    used += GAP.length + width;
  }
  for (const part of parts) {
    if (part !== parts[0]) print('');
    printTable(
      part.map((index) => headings[index] ?? ''),
      rows.map((row) => part.map((index) => row[index] ?? null)),
      { width: Number.POSITIVE_INFINITY },
    );
  }
}
