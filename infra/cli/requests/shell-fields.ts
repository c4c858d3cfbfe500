import { basename } from 'node:path';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { nodesOf, programOf } from '../../../shared/runtime/shell-syntax.js';
import { needsShell, splitCommand } from './command-line.js';
import type { Draft } from './draft.js';
import { failingFast } from './shell/fail-fast.js';
import { hiddenFromWorker, leftToTheShell, pastedNamesIn, withOwnReferences } from './shell/references.js';
import { passingArguments } from './shell/trainer.js';

// All of this yields plain request fields, so that a worker of any release runs the lines in the same way.

type KeyVariables = Map<string, string | null>;

function withResumeArguments(text: string, notes: Set<string>): string {
  const passing = passingArguments(text);
  const remedy = 'Put "$@" after the command that should get them.';
  if (!passing)
    notes.add(`warning: resume_args will reach no command, as it is unclear which one trains. ${remedy}`);
  else if (passing.guess) notes.add(`resume_args will go to: ${passing.guess}. ${remedy}`);
  return passing?.text ?? text;
}

function commandOfLines(draft: Draft, typed: string, keys: KeyVariables, notes: Set<string>): string[] {
  const { request, places, sweep } = draft;
  const text = withOwnReferences(typed, keys);
  if (!needsShell(text)) {
    const words = splitCommand(text, (problem) => new UserError(`${places.command}: command ${problem}.`));
    return withShellTextSafe(words, keys);
  }

  const passing = request.resume_args?.length ? withResumeArguments(text, notes) : text;
  const program = failingFast(leftToTheShell(passing));
  const quoted = pastedNamesIn(program);
  const variables = { ...request.env, ...request.secrets, ...sweep };
  for (const name of quoted.filter((each) => Object.hasOwn(variables, each) || /_(DIR|PATH)$/.test(each))) {
    notes.add(
      `warning: bash leaves \${${name}} as it is where it is quoted. For its value, use double quotes.`,
    );
  }
  // The last word is $0, so that resume_args become "$@".
  return ['bash', '-c', quoted.length > 0 ? hiddenFromWorker(program) : program, 'bash'];
}

/** The text of `bash -c TEXT` is shell text too. */
function withShellTextSafe(words: string[], keys: KeyVariables): string[] {
  if (!/^(ba)?sh$/.test(basename(words[0] ?? ''))) return words;
  const at = words.findIndex((word) => /^-[a-z]*c[a-z]*$/.test(word)) + 1;
  const text = at > 0 && words[at];
  return text ? words.with(at, leftToTheShell(withOwnReferences(text, keys))) : words;
}

function noteLostExports(setup: string, notes: Set<string>): void {
  const commands = nodesOf(setup).filter(
    ({ node, around }) => node.type === 'Command' && !around.some(({ type }) => type === 'Word'),
  );
  if (!commands.some(({ node }) => /^(export|source|\.|conda|module)$/.test(programOf(node)))) return;
  notes.add(
    'What setup exports or activates ends with it. For the script, use --env, or put the same line in the command.',
  );
}

/** The request fields for the parts of a draft that are shell text. */
export function shellFieldsOf(draft: Draft, keys: KeyVariables, notes: Set<string>): JobRequest {
  const { commandLines, setupLines, request } = draft;
  const words = commandLines === undefined ? request.command?.map(String) : undefined;
  const fields: JobRequest = {};
  if (commandLines !== undefined) fields.command = commandOfLines(draft, commandLines, keys, notes);
  else if (words) fields.command = withShellTextSafe(words, keys);
  const setup = setupLines ?? request.setup_command;
  if (!setup) return fields;
  noteLostExports(setup, notes);
  const own = withOwnReferences(setup, keys);
  return { ...fields, setup_command: setupLines === undefined ? own : failingFast(own) };
}
