import { plainText } from '../../shared/runtime/terminal-codes.js';

/** A line taken apart. Lines that one print statement made have the same shape. */
export interface Shaped {
  /** The line with # for each whole number, and ~ for any other. */
  shape: string;
  numbers: number[];
}

const LONGEST_LINE = 4000;
/** Finds control characters, # and ~. */
const NEEDS_CLEANING = /[^\t -"$-}\xa0-\uffff]/;

// The digits in f1, Acc@5, top-1, top 5 and loss/2 belong to the name.
const NOT_IN_A_NAME = String.raw`(?<![\w.@]|\w-|[a-z_]/|\btop )`;
const DIGITS = String.raw`(?:([1-9]\d{0,2}(?:[,_]\d{3}){1,6}(?!\d))|\d+)`;
const FRACTION = String.raw`((?:\.\d+|\.(?=[\])]))?(?:e[-+]?\d+)?)`;
const OTHER_FORMS = String.raw`\.\d+(?:e[-+]?\d+)?|(nan|inf|infinity)\b`;
const NUMBER = new RegExp(
  String.raw`(?=[-+.\dni])${NOT_IN_A_NAME}[-+]?(?:${DIGITS}${FRACTION}|${OTHER_FORMS})`,
  'gi',
);

/** Without colours, and short enough to read. */
export function readablePart(text: string): string {
  // Half of a number is another number, so a long line is cut between words.
  const end =
    text.length > LONGEST_LINE
      ? Math.max(0, text.lastIndexOf(' ', LONGEST_LINE), text.lastIndexOf(',"', LONGEST_LINE))
      : text.length;
  const part = text.slice(0, end);
  return NEEDS_CLEANING.test(part) ? plainText(part).replace(/[#~]/g, ' ') : part;
}

/** Takes the `readablePart` of a line. */
export function shapeOf(line: string): Shaped {
  const numbers: number[] = [];
  let shape = '';
  let end = 0;
  for (let match = NUMBER.exec(line); match; match = NUMBER.exec(line)) {
    const text = match[0];
    shape += line.slice(end, match.index) + (match[2] === '' ? '#' : '~');
    end = match.index + text.length;
    numbers.push(match[3] ? Number.NaN : Number(match[1] ? text.replace(/[,_]/g, '') : text));
  }
  return { shape: shape + line.slice(end), numbers };
}
