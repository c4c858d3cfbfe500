import { IDENTIFIER, LOG_LEVEL, PROSE, QUALIFIER, SPLIT, WELL_KNOWN } from './vocabulary.js';

/** The words that stand directly before a number. */
export interface Label {
  /** The nearest. */
  word: string;
  /** Those before it, back to a punctuation mark or another number. */
  earlier: string[];
  separator: string;
  /** What opens between the separator and the number, such as `tensor(`. */
  wrapper: string;
  isQuoted: boolean;
  /** It stands between upright strokes, as in `| wps 310 |`. */
  followsStroke: boolean;
}

const MOST_WORDS = 3;
const WORD = String.raw`[\p{L}_][\p{L}\d_./@'-]{0,63}`;
const WRAPPER = String.raw`["']|\[ ?|(?:tensor|[aA]rray|(?:np\.)?(?:float|int)\d\d)\(\[?`;
// It is matched backwards from the number, so it takes time only for what it finds.
const LABEL = new RegExp(
  String.raw`(?<=(\| ?|["']|^|[^\p{L}\d_./@'?&\x60-]|-[ \t]|\.\.)((?:${WORD} ){0,${MOST_WORDS}})(${WORD}(?:\([\w%]{1,8}\))?)` +
    String.raw`("?)([ \t]?[=:][ \t]?|[ \t]|(?=\[))(${WRAPPER})?)`,
  'uy',
);

/** `before` is the part of a shape between the last number and this one, with no two spaces in a row. */
export function labelAtEndOf(before: string): Label | undefined {
  const text = before.replace(/'(?=[ \t]?:)|(?<![\p{L}\d])'/gu, '"').replace(/\b(top) (?=\d)/gi, '$1-');
  LABEL.lastIndex = text.length;
  const match = LABEL.exec(text);
  if (!match) return undefined;
  const [, opening = '', earlier = '', word = '', quote, separator = '', wrapper = ''] = match;
  return {
    word,
    // In "phase=train loss=1", the first word is another name's value.
    earlier: earlier.split(' ').slice(opening === '=' ? 1 : 0, -1),
    separator,
    wrapper,
    isQuoted: Boolean(quote),
    followsStroke: opening.startsWith('|'),
  };
}

function lastWordsWhile(words: string[], belongs: (word: string) => boolean): string[] {
  return words.slice(words.findLastIndex((word) => !belongs(word)) + 1);
}

/** The label's words as far back as they can be part of a name. */
export function phraseOf({ earlier, word }: Label): string[] {
  return [...lastWordsWhile(earlier, (each) => !PROSE.test(each) && !LOG_LEVEL.test(each)), word];
}

/** Undefined unless the number is surely a measurement. `isPlaced` says that its line has a step or an epoch. */
export function nameOf(label: Label, isWhole: boolean, isPlaced: boolean): string | undefined {
  const { word, earlier, separator } = label;
  if (IDENTIFIER.test(word) || PROSE.test(word) || LOG_LEVEL.test(word)) return undefined;
  if (label.isQuoted) return [...earlier, word].join(' ');
  if (separator === '=') return [...lastWordsWhile(earlier, (each) => QUALIFIER.test(each)), word].join(' ');
  const phrase = phraseOf(label);
  const name = phrase.slice(-MOST_WORDS).join(' ');
  const isAssigned = separator.trim() !== '';
  const isInSentence = phrase.length > MOST_WORDS || PROSE.test(earlier.at(-phrase.length) ?? '');
  if (isAssigned && WELL_KNOWN.test(name)) return name;
  const endsWellKnown = WELL_KNOWN.test(word) || /(?:learning rate|grad norm)$/i.test(name);
  // Neither "training from score 2.1" nor "return 0" is a measurement.
  if (endsWellKnown && (isPlaced || /loss|acc/i.test(word) || !(isInSentence || isWhole))) return name;
  if (isInSentence) return undefined;
  if (!isAssigned) {
    const standsOut = label.followsStroke || (phrase.length === 1 && /^\w+[_/]\w+$/.test(word));
    return isPlaced && standsOut ? name : undefined;
  }
  if (!isWhole) return name;
  // Neither "localhost:8080" nor "Trainable params: 9" is a measurement.
  return separator !== ':' && !SPLIT.test(word) && (isPlaced || phrase.length === 1) ? name : undefined;
}
