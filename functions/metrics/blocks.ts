import type { LogLine } from '../../shared/contracts/job.js';
import { WELL_KNOWN } from './vocabulary.js';

/** What is remembered of output that spans several lines. */
export interface Blocks {
  /** The stream whose indented lines are source code, because a traceback or a warning has begun on it. */
  codeOn?: LogLine['source'];
  /** The last header of a table with a column for each name. */
  columns?: string[];
  /** So far, of a box with a row for each name, as `name=value`. */
  rows?: string;
  section?: string;
}

const MOST_ROW_CHARACTERS = 2500;

const BEFORE_CODE = /Traceback \(most recent call last\)|Warning: /;
const CODE = /^ {2,}[^\d ]/;
const BOX_ROW = /^[|│] +([\w./@-]{1,64}) +[|│] +(?:(\S{1,32}) +)?[|│]\s*$/;
const BOX_EDGE = /^[-+└╰][-+─┴]{8}/;
const HEADER = /^\s{0,24}(?:epoch|step|iter|iteration|class)(?:\s{2}|\t|,\w)[^=]{4,300}$/i;
const ROW = /^\s{0,24}(?:\d|all\s)/;
const BAR = /: +\d+%/;

/** Puts the rows of a box together, as Stable-Baselines3 and Lightning's `test` print them. */
function fromBox(blocks: Blocks, line: string): string | undefined {
  const [, name, value] = BOX_ROW.exec(line) ?? [];
  const { rows = '', section = '' } = blocks;
  if (name) {
    if (!value) blocks.section = name;
    else if (rows.length < MOST_ROW_CHARACTERS) blocks.rows = `${rows} ${section}${name}=${value}`;
    return '';
  }
  if (!rows || !BOX_EDGE.test(line)) return undefined;
  blocks.rows = blocks.section = undefined;
  // Not a table of a model's layers.
  return WELL_KNOWN.test(rows.replaceAll('=', ' ')) || rows.includes('timesteps=') ? rows : '';
}

function cellsOf(line: string): { cells: string[]; bar: string } {
  const barAt = line.search(BAR);
  const table = barAt < 0 ? line : line.slice(0, barAt);
  return { cells: table.trim().split(/[\s,]+/), bar: line.slice(table.length) };
}

/** Names the cells of a row by the header above it, as Ultralytics, fastai and CSV have one. */
function fromColumns(blocks: Blocks, line: string): string | undefined {
  if (HEADER.test(line)) {
    const columns = cellsOf(line).cells.map((cell) => cell.replace(/\)$/, ''));
    if (
      columns.every((cell) => /^[a-z][^:]*$/i.test(cell)) &&
      columns.some((cell) => WELL_KNOWN.test(cell))
    ) {
      blocks.columns = columns;
      return '';
    }
  }
  const { columns } = blocks;
  if (!columns || !ROW.test(line)) return undefined;
  const { cells, bar } = cellsOf(line);
  const isRow =
    cells.length === columns.length && cells.slice(1).every((cell) => /^(?:-?\d|nan$)/.test(cell));
  if (!isRow) return undefined;
  const pairs = columns.flatMap((name, at) =>
    at === 0 || WELL_KNOWN.test(name) ? `${name}=${cells[at]}` : [],
  );
  return pairs.join(' ') + bar;
}

/** The line as it should be read, given those before it. Empty if it has nothing to read yet. */
export function inContext(blocks: Blocks, source: LogLine['source'], line: string): string {
  if (blocks.codeOn === source) {
    if (CODE.test(line)) return '';
    blocks.codeOn = undefined;
  }
  if (BEFORE_CODE.test(line)) {
    blocks.codeOn = source;
    return '';
  }
  return fromBox(blocks, line) ?? fromColumns(blocks, line) ?? line;
}
