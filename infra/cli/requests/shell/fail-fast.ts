import type { SyntaxNode } from 'unbash';
import {
  type Edit,
  edited,
  insertAt,
  type Located,
  nodesOf,
  programOf,
} from '../../../../shared/runtime/shell-syntax.js';

// `[ -f x ] && ...` asks a question, and "no" is not a failure.
const ASKS = /^(\[|test|e?grep|command|which|type|hash|pgrep|cmp|diff|true|false)$/;
// 141 is death by SIGPIPE. A trap, since `||` would turn off errexit within the stage.
const FORGIVE_SIGPIPE = "trap '[ $? != 141 ] || exit 0' EXIT";
// Bash turns errexit off within `$(...)`. Before 4.4 it cannot be told otherwise.
const FAIL_IN_SUBSTITUTIONS = 'shopt -s inherit_errexit 2>/dev/null || true';
// 143 is a helper that the lines ended themselves, with `kill`.
const WAIT_FOR_EACH = `{ for baton_pid in \${baton_started-}; do wait $baton_pid || { baton_status=$?; [ $baton_status = 143 ] || (exit $baton_status); }; done; baton_started=; }`;

function asks(node: SyntaxNode | undefined): boolean {
  if (node?.type === 'Pipeline') {
    return node.prefixes.some(({ type }) => type === 'Negation') || asks(node.commands.at(-1));
  }
  return node?.type === 'TestCommand' || node?.type === 'ArithmeticCommand' || ASKS.test(programOf(node));
}

/** With pipefail, a writer whose reader has had enough, as in `yes |` or `| head`, would fail the step. */
function forgiveEarlyReaders({ node }: Located): Edit[] {
  if (node.type !== 'Pipeline') return [];
  const lastThatMayQuit = node.commands.findLastIndex((stage) => programOf(stage) !== 'tee');
  return node.commands
    .slice(0, Math.max(0, lastThatMayQuit))
    .flatMap(({ pos, end }) => [insertAt(pos, `( ${FORGIVE_SIGPIPE}; ( `), insertAt(end, ' ) )')]);
}

/** errexit overlooks `a && b` when it is `a` that fails. */
function checkChains({ node, around: [list] }: Located): Edit[] {
  if (node.type !== 'Statement' || node.background || node.command.type !== 'AndOr') return [];
  const { commands, operators, end } = node.command;
  const endsTheText = list?.type === 'Script' && list.commands.at(-1) === node;
  if (endsTheText || operators.includes('||') || commands.slice(0, -1).some(asks)) return [];
  return [insertAt(end, '; (exit $?)')];
}

/** Of a pipe that ends before its `wait`, bash remembers only the last stage's status. A subshell has that of all. */
function encloseBackgroundPipes(text: string, nodes: Located[]): Edit[] {
  // Lines that send signals count on `$!` and `jobs -p` naming the stages themselves.
  if (/kill\b/.test(text) || !nodes.some(({ node }) => programOf(node) === 'wait')) return [];
  return nodes.flatMap(({ node }) =>
    node.type === 'Statement' && node.background && node.command.type === 'Pipeline'
      ? [insertAt(node.command.pos, '( '), insertAt(node.command.end, ' )')]
      : [],
  );
}

/** A bare `wait` succeeds whatever became of the commands that it waited for. */
function checkBackground(text: string, nodes: Located[]): Edit[] {
  const waits = nodes.filter(
    ({ node }) => node.type === 'Command' && programOf(node) === 'wait' && node.suffix.length === 0,
  );
  if (waits.length === 0) return [];
  const starts = nodes.flatMap(({ node }) =>
    node.type === 'Statement' && node.background ? [text.indexOf('&', node.command.end) + 1] : [],
  );
  return [
    ...starts.map((at) => insertAt(at, ' baton_started+=" $!";')),
    ...waits.map(({ node: { pos, end } }) => ({ pos, end, text: WAIT_FOR_EACH })),
  ];
}

/** The same lines, made so that a failure anywhere in them is theirs. Line numbers stay. */
export function failingFast(text: string): string {
  const nodes = nodesOf(text);
  const edits = [
    ...encloseBackgroundPipes(text, nodes),
    ...nodes.flatMap(forgiveEarlyReaders),
    ...nodes.flatMap(checkChains),
    ...checkBackground(text, nodes),
  ];
  const inSubstitutions = /\$\(|`/.test(text) ? `${FAIL_IN_SUBSTITUTIONS}; ` : '';
  return `set -eo pipefail; ${inSubstitutions}${edited(text, edits)}`;
}
