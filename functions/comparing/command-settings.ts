import { basename } from 'node:path';
import { nodesOf } from '../../shared/runtime/shell-syntax.js';
import { numberIn } from '../../shared/runtime/values.js';

/** A switch has the value true. */
export type Argument = [name: string, value: string | true];

const SHELL = /^(ba|da|z)?sh$/;
const SCRIPT = /\.(py|sh|ipynb|jl|[Rr]|m?js)$/;
const PYTHON = /^python[\d.]*$/;
const FLAG = /^--?([A-Za-z_][^=\s]*)(?:=(.*))?$/s;
const SHORT_FLAG_WITH_NUMBER = /^-([A-Za-z])([\d.]+(?:e-?\d+)?)$/;
// A variable, or one of Hydra's overrides.
const ASSIGNMENT = /^\+{0,2}([A-Za-z_][\w.@/-]*)=(.*)$/s;
// Detectron2 and others on yacs take `SOLVER.BASE_LR 0.01`.
const DOTTED_KEY = /^[A-Z][A-Z\d_]*(\.[A-Z][A-Z\d_]*)+$/;
const MOST_NESTED_SHELLS = 3;
// The parser reads a substitution again for each one around it, so a text of thousands would hold up the API.
const MOST_SUBSTITUTIONS = 64;
const LONGEST_SHELL_TEXT = 65_536;
const MOST_WORDS = 4000;

/** Each simple command of a shell text. The assignments before a command count as its words. */
function commandsInText(text: string): string[][] {
  if (text.length > LONGEST_SHELL_TEXT || text.split(/[$<>]\(/).length > MOST_SUBSTITUTIONS) return [];
  return nodesOf(text).flatMap(({ node }) => {
    if (node.type !== 'Command') return [];
    const parts = [...node.prefix, ...(node.name ? [node.name] : []), ...node.args];
    const words = parts.flatMap((part) => {
      if (part.type === 'Word') return part.value;
      return part.type === 'Assignment' ? part.text.replace(/["']/g, '') : [];
    });
    return [words];
  });
}

/** The command itself, or those in the text that it gives to a shell. */
function commandsIn(words: string[], depth = 0): string[][] {
  const shellAt = words.findIndex((word) => SHELL.test(basename(word)));
  const optionAt = words.findIndex((word, at) => at > shellAt && /^-[a-z]*c[a-z]*$/.test(word));
  const text = words[optionAt + 1];
  const runsAFile = words.slice(shellAt + 1, optionAt).some((word) => !/^([-+]|pipefail$)/.test(word));
  if (shellAt < 0 || optionAt < 0 || text === undefined || runsAFile || depth === MOST_NESTED_SHELLS)
    return [words];
  const inner = commandsInText(text).flatMap((each) => commandsIn(each, depth + 1));
  return [words.toSpliced(optionAt, 2), ...inner];
}

/** Reads one command's words without knowing its options, so which word is whose value is judged by its looks. */
class WordReader {
  private at = 0;
  private program: string | undefined;
  private hasScript = false;

  constructor(
    private readonly words: string[],
    private readonly nextPosition: () => number,
  ) {}

  *read(): Generator<Argument> {
    while (this.at < this.words.length) {
      const word = this.take();
      if (word !== '--') yield this.argumentFrom(word);
    }
  }

  private take(): string {
    return this.words[this.at++] ?? '';
  }

  private argumentFrom(word: string): Argument {
    const [, name, value] = ASSIGNMENT.exec(word) ?? FLAG.exec(word) ?? [];
    if (name !== undefined && value !== undefined) return [name, value];
    if (word === '-m' && !this.hasScript && PYTHON.test(this.program ?? '')) return this.script(this.take());
    if (name !== undefined) return this.flag(word, name);
    if (DOTTED_KEY.test(word) && this.valueFollows()) return [word, this.take()];
    if (this.isScript(word)) return this.script(word);
    if (this.program !== undefined && !PYTHON.test(basename(word)))
      return [`arg${this.nextPosition()}`, word];
    this.program = basename(word);
    return ['program', word];
  }

  private isScript(word: string): boolean {
    return !this.hasScript && SCRIPT.test(word);
  }

  private script(word: string): Argument {
    this.program ??= word;
    // Such a module is a launcher, and the script is still to come.
    this.hasScript = !word.startsWith('torch.distributed.');
    return ['script', word];
  }

  private valueFollows(): boolean {
    const next = this.words[this.at];
    if (next === undefined || next === '--' || this.isScript(next)) return false;
    return ![FLAG, ASSIGNMENT, DOTTED_KEY].some((pattern) => pattern.test(next));
  }

  private flag(word: string, name: string): Argument {
    if (!this.valueFollows()) {
      const [, letter, number] = SHORT_FLAG_WITH_NUMBER.exec(word) ?? [];
      return letter && number ? [letter, number] : [name, true];
    }
    // Numbers in a row belong together, as in `--betas 0.9 0.99`. Another word may as well be a positional argument.
    const values = [this.take()];
    while ([values[0], this.words[this.at]].every((each) => numberIn(each) !== undefined))
      values.push(this.take());
    return [name, values.join(' ')];
  }
}

/** What a command sets, by name. The values of a name that comes several times are joined. */
export function argumentsOf(command: string[]): Argument[] {
  const found = new Map<string, Set<string | true>>();
  let position = 0;
  for (const words of commandsIn(command.slice(0, MOST_WORDS))) {
    for (const [name, value] of new WordReader(words, () => ++position).read())
      found.set(name, (found.get(name) ?? new Set()).add(value));
  }
  return [...found].map(([name, values]) => [
    name,
    values.size === 1 && values.has(true) ? true : [...values].join(' '),
  ]);
}
