import { badRequest, quoted } from '../api-error.js';

// Glob libraries compile to regular expressions, which backtrack: `*a*a*a*a*a*a*a*a*b` takes them minutes on one name.
// Here a match takes at most the length of the glob times that of the path.
const MOST_CHARACTERS = 8192;
const ANY_RUN = Symbol('any run');

/** Each step takes one item, or any run of them. */
type Steps<Item> = (typeof ANY_RUN | ((item: Item) => boolean))[];

export interface Glob {
  /** True for a path that matches, and for all below a folder that does. */
  matches(parts: string[]): boolean;
  /** The parts at its start that have no wildcard. */
  fixedStart: string[];
}

function fits<Item>(steps: Steps<Item>, items: ArrayLike<Item>): boolean {
  let [step, item, lastRun, runEnd] = [0, 0, -1, 0];
  while (item < items.length) {
    const test = steps[step];
    if (test === ANY_RUN) [lastRun, runEnd] = [step++, item];
    else if (test?.(items[item] as Item)) [step, item] = [step + 1, item + 1];
    else if (lastRun < 0) return false;
    else [step, item] = [lastRun + 1, ++runEnd];
  }
  while (steps[step] === ANY_RUN) step += 1;
  return step === steps.length;
}

function classTest(token: string): (character: string) => boolean {
  const isNegated = /^\[[!^]./su.test(token.slice(0, -1));
  const members = token.slice(isNegated ? 2 : 1, -1).matchAll(/\\?(.)(?:-\\?(.))?/gsu);
  const ranges = [...members].map(([, from = '', to = from]) => ({ from, to }));
  return (character) => ranges.some(({ from, to }) => from <= character && character <= to) !== isNegated;
}

function nameTest(part: string): (name: string) => boolean {
  const steps: Steps<string> = (part.match(/\*+|\[[!^]?\]?(?:\\.|[^\]\\])*\]|\\?./gsu) ?? []).map((token) => {
    if (token.startsWith('*')) return ANY_RUN;
    if (token === '?') return () => true;
    if (token.startsWith('[') && token.length > 1) return classTest(token);
    const literal = token.replace(/^\\(?=.)/s, '');
    return (character) => character === literal;
  });
  return (name) => fits(steps, /[\ud800-\udbff]/.test(name) ? [...name] : name);
}

/** The glob once for each choice in its first innermost `{a,b}`, or undefined if it has none. */
function choicesOf(glob: string): string[] | undefined {
  const open: number[][] = [];
  for (const { 0: token, index } of glob.matchAll(/\\.|[{,}]/gs)) {
    if (token === '{') open.push([index]);
    if (token === ',') open.at(-1)?.push(index);
    const marks = token === '}' ? open.pop() : undefined;
    if (!marks || marks.length < 2) continue;
    const [before, after] = [glob.slice(0, marks[0]), glob.slice(index + 1)];
    return marks.map((mark, at) => before + glob.slice(mark + 1, marks[at + 1] ?? index) + after);
  }
  return undefined;
}

function withoutBraces(globs: string[]): string[] {
  const [waiting, done] = [[...globs], new Set<string>()];
  let characters = 0;
  for (let glob = waiting.pop(); glob !== undefined; glob = waiting.pop()) {
    const choices = choicesOf(glob);
    if (choices) waiting.push(...choices);
    else {
      done.add(glob);
      characters += glob.length + 1;
    }
    if (characters + waiting.length > MOST_CHARACTERS)
      throw badRequest(`With their {a,b} spelled out, the globs have over ${MOST_CHARACTERS} characters.`);
  }
  return [...done];
}

function compiled(glob: string): Glob {
  const parts = glob.split('/').filter((part) => part !== '' && part !== '.');
  if (parts.includes('..')) throw badRequest(`The glob ${quoted(glob)} leads outside the output folder.`);
  const steps: Steps<string> = parts.map((part) => (part === '**' ? ANY_RUN : nameTest(part)));
  const isFromTop = /\/[^/]|^\//.test(glob);
  const whole: Steps<string> = isFromTop ? [...steps, ANY_RUN] : [ANY_RUN, ...steps, ANY_RUN];
  const wildcard = parts.findIndex((part) => /[*?[\\]/.test(part));
  return {
    matches: (path) => fits(whole, path),
    fixedStart: wildcard < 0 ? parts : parts.slice(0, wildcard),
  };
}

/** As in .gitignore, a glob with no slash before its end matches at any depth. Throws a 400 for a bad one. */
export function compileGlobs(globs: string[]): Glob[] {
  return withoutBraces(globs).map(compiled);
}
