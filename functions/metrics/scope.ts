import { NAMES_A_SPLIT, QUALITY, SPLIT } from './vocabulary.js';

const SPLIT_FIELD = /(?<![\w-])(?:split|phase|stage|mode|subset)["']?\s?[=:]\s?["']?([a-z][\w-]{0,23})/i;
const NAME_FIELD = /(?<![\w-])(?:name|metric|key|tag)["']?\s?[=:]\s?["']?([a-z][\w/.@-]{0,63})/i;
// The key of a nested object, a bracket, a tag, or a word.
const TOKEN = /["']([\w./ -]{1,40})["']\s?:\s?\{|[{}()]|\[([a-z]{1,12})\]|[\w./@-]+\(?/gi;
const DEEPEST = 8;

/** What the earlier part of a line adds to a name: the data that it was measured on, and the objects around it. */
export class Scope {
  private readonly keys: (string | undefined)[] = [];
  private readonly brackets: ('call' | 'aside')[] = [];
  private readonly field: string | undefined;
  /** As in {"metric": "loss", "value": 0.5}. */
  private readonly nameOfValue: string | undefined;
  private split: string | undefined;
  /** In "val loss 2.1, acc 0.8, lr 0.1", the accuracy is the validation's too. */
  private splitOfLastName: string | undefined;

  constructor(shape: string) {
    const [text = '', value = ''] = SPLIT_FIELD.exec(shape) ?? [];
    this.field = NAMES_A_SPLIT.test(value) || /^split/i.test(text) ? value : undefined;
    this.nameOfValue = NAME_FIELD.exec(shape)?.[1];
  }

  get isInCall(): boolean {
    return this.brackets[0] === 'call';
  }

  /** Takes the text up to the next number, which ends in `name` if that has one. */
  pass(text: string, name: string | undefined): void {
    const nameAt = name ? text.lastIndexOf(name) : -1;
    for (const [token, key, tag] of text.slice(0, nameAt < 0 ? undefined : nameAt).matchAll(TOKEN)) {
      if (token === '}') this.keys.pop();
      else if (token === ')') this.brackets.pop();
      else if (token.endsWith('{')) this.keys.push(key);
      else if (token.endsWith('(')) this.brackets.push(token === '(' ? 'aside' : 'call');
      else if (tag && SPLIT.test(tag)) this.split = tag.toLowerCase();
      else if (SPLIT.test(token) && this.keys.length === 0) this.split = unlessTraining(token);
    }
    // The bracket of "tensor(" closes after the number.
    if (nameAt >= 0 && /\(\[?$/.test(text)) this.brackets.push('aside');
    const first = name?.split(' ').find((word) => SPLIT.test(word));
    if (first) this.splitOfLastName = unlessTraining(first);
  }

  qualified(printed: string): string {
    const name = printed === 'value' ? (this.nameOfValue ?? printed) : printed;
    const path = [...this.keys.slice(0, DEEPEST), name].filter(Boolean).join('/');
    if (NAMES_A_SPLIT.test(path)) return path;
    const split = this.field ?? this.split ?? (QUALITY.test(name) ? this.splitOfLastName : undefined);
    return split ? `${split}/${path}` : path;
  }
}

/** The loss on a bar called "Train" is simply the loss. */
function unlessTraining(split: string): string | undefined {
  return /^train/i.test(split) ? undefined : split.toLowerCase();
}
