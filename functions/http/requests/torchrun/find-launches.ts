import { basename } from 'node:path';
import { type Located, nodesOf } from '../../../../shared/runtime/shell-syntax.js';

/** One use of torchrun: the `NAME=VALUE`s that are typed before it, and the words after it. */
export interface Launch {
  assignments: string[];
  words: string[];
}

const MODULE = /^torch\.distributed\.(run|launch)$/;
const PYTHON = /^python[\d.]*$/;
const SHELL = /^(ba|da|z)?sh$/;
/** Programs that run the rest of their arguments, after options of their own. */
const WRAPPER =
  /^(env|exec|command|nohup|nice|time|timeout|stdbuf|taskset|numactl|uvx?|poetry|pdm|pipenv|pixi|conda|(micro)?mamba)$/;
const ASSIGNMENT = /^[A-Za-z_]\w*=/;
const TESTS_THE_NODE = /(\[|\(\(|\btest\b|\bcase\b)[^;\n]*(NODE_RANK|NODES)/;
const MOST_NESTED_SHELLS = 4;
// The parser reads a substitution again for each one around it, so a text of thousands would hold up the API.
const MOST_SUBSTITUTIONS = 64;

/** The words after `-m torch.distributed.run`, if that is what Python is given to run. */
function wordsAfterModule(args: string[]): string[] | undefined {
  for (let at = 0; args[at]?.startsWith('-'); at++) {
    const [, attached] = /^-[bBdEiIOPqsSuvx]*m(.*)/.exec(args[at] as string) ?? [];
    if (attached !== undefined)
      return MODULE.test(attached || (args[++at] ?? '')) ? args.slice(at + 1) : undefined;
    if (/^-[WX]$/.test(args[at] as string)) at++;
  }
}

function shellTextIn(args: string[]): string | undefined {
  for (let at = 0; /^[-+]/.test(args[at] ?? ''); at++) {
    if (/^-[a-z]*c[a-z]*$/.test(args[at] as string)) return args.slice(at).find((word) => word[0] !== '-');
    if (/^[-+][a-z]*o$/i.test(args[at] as string)) at++;
  }
}

/** Lines such as `if [ "$BATON_NODE_RANK" = 0 ]` were written with the nodes in mind. */
function isForSomeNodes({ node, around }: Located, text: string): boolean {
  return around.some(
    ({ type, pos }) => /^(If|Case|AndOr)$/.test(type) && TESTS_THE_NODE.test(text.slice(pos, node.pos)),
  );
}

function launchesInText(text: string, depth: number): Launch[] {
  if (depth > MOST_NESTED_SHELLS || !/torch(run|\.distributed)/.test(text)) return [];
  if (text.split(/[$<>]\(/).length > MOST_SUBSTITUTIONS) return [];
  return nodesOf(text).flatMap((found) => {
    const { node } = found;
    if (node.type !== 'Command' || !node.name) return [];
    const assignments = node.prefix.flatMap((each) =>
      each.type === 'Assignment' ? each.text.replace(/["']/g, '') : [],
    );
    const words = [node.name, ...node.args].map((each) => (each.type === 'Word' ? each.value : each.text));
    const launches = launchesIn(assignments.length > 0 ? ['env', ...assignments, ...words] : words, depth);
    return launches.length > 0 && isForSomeNodes(found, text) ? [] : launches;
  });
}

/** Every torchrun that a command starts, as far as the command itself shows. */
export function launchesIn(command: string[], depth = 0): Launch[] {
  for (const [at, word] of command.entries()) {
    const [program, before] = [basename(word), command[at - 1] ?? ''];
    // As in "uv run --python python3.12".
    if (ASSIGNMENT.test(word) || /^(-p|--python)$/.test(before)) continue;
    const rest = (): string[] => command.slice(at + 1);
    const launchOf = (words: string[] | undefined): Launch[] =>
      words ? [{ assignments: command.slice(0, at).filter((each) => ASSIGNMENT.test(each)), words }] : [];

    if (program === 'torchrun' || (MODULE.test(word) && /^(-m|--module)$/.test(before)))
      return launchOf(rest());
    if (PYTHON.test(program)) return launchOf(wordsAfterModule(rest()));
    if (SHELL.test(program)) return launchesInText(shellTextIn(rest()) ?? '', depth + 1);
    if (at === 0 ? !WRAPPER.test(program) : /\.(py|sh)$/.test(program)) break;
  }
  return [];
}
