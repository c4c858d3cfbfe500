import { basename } from 'node:path';
import type { Command } from 'unbash';
import { edited, insertAt, type Located, nodesOf } from '../../../../shared/runtime/shell-syntax.js';

const STARTS_TRAINING = /^(python[\d.]*|torchrun|accelerate|deepspeed|mpirun|.+\.(py|sh))$/;
const HOUSEKEEPING =
  /^(pip3?|uv pip|uv sync|cd|export|source|\.|set|echo|printf|cat|cp|mv|rm|mkdir|ls|chmod|tee|test|\[|nvidia-smi|wait)( |$)|^python[\d.]* -(m pip|V|-version)\b/;
const SAYS_TRAINING = /(?<![a-z])(pre)?(train|fit|fine_?tune|sft)(?![a-z])/i;

/** The shell text that passes its arguments on, and the command that gets them if Baton had to choose. */
export type Passing = { text: string; guess?: string };

function wordsOf({ name, args }: Command): string[] {
  return [name?.value ?? '', ...args.map(({ text }) => text)];
}

function isMainCommand(found: Located): found is Located & { node: Command } {
  const { node, around } = found;
  if (node.type !== 'Command' || !node.name || HOUSEKEEPING.test(wordsOf(node).join(' '))) return false;
  // In a function "$@" is the function's own, and a substitution only works a value out.
  return !around.some(({ type }) => type === 'Function' || type === 'Word');
}

/** Puts "$@" after the command that trains. Null if the lines do not show which that is. */
export function passingArguments(text: string): Passing | null {
  const nodes = nodesOf(text);
  const passesThem = nodes.some(
    ({ node, around }) =>
      (node.type === 'SimpleExpansion' || node.type === 'ParameterExpansion') &&
      /^\$\{?[@*]/.test(node.text) &&
      !around.some(({ type }) => type === 'Function'),
  );
  if (passesThem) return { text };

  const commands = nodes.filter(isMainCommand).map(({ node }) => node);
  const programs = commands.filter((each) =>
    wordsOf(each).some((word) => STARTS_TRAINING.test(basename(word))),
  );
  const candidates = programs.length > 0 ? programs : commands;
  const named = candidates.filter((each) => {
    const words = wordsOf(each);
    const script = words.find((word) => /\.(py|sh)$/.test(word));
    return SAYS_TRAINING.test(script ?? words.slice(0, 3).join(' '));
  });
  const [trainer, another] = candidates.length === 1 ? candidates : named;
  if (!trainer || another) return null;
  const end = (trainer.args.at(-1) ?? trainer.name ?? trainer).end;
  const guess = candidates.length > 1 ? text.slice(trainer.pos, end) : undefined;
  return { text: edited(text, [insertAt(end, ' "$@"')]), ...(guess && { guess }) };
}
