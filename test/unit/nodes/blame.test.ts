import { expect, test } from 'vitest';
import type { AttemptOutcome } from '../../../shared/contracts/attempt-report.js';
import { ErrorLines } from '../../../workers/attempt/members/error-lines.js';
import { jointOutcome } from '../../../workers/attempt/members/joint-outcome.js';

const GLOO = '[rank1]: RuntimeError: [/src/gloo/transport/tcp/pair.cc:561] Read error [192.0.2.1]:44928\n';
const TORCHRUN = 'torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n  exitcode  : 1\n';
const FAILED: AttemptOutcome = { kind: 'failed', error_code: 'script_failed', error: 'it exited:\nsummary' };

/** Members in the order in which they ended, each with its stderr, which arrives in small pieces. */
function joint(...members: [stderr: string, outcome?: AttemptOutcome][]) {
  return jointOutcome(
    members.map(([stderr, outcome = FAILED], rank) => {
      const errors = new ErrorLines();
      for (const piece of stderr.match(/.{1,7}/gs) ?? []) errors.add(Buffer.from(piece));
      return { ...errors.blame, rank, name: `node ${rank}`, outcome, wasAskedToHandOff: true };
    }),
  );
}

test.each([
  ['an exception', `[rank1]: ValueError: no data\n${TORCHRUN}`, ': ValueError: no data'],
  [
    'an exception in colour, before its sibling lost it',
    `\x1b[35mKeyError\x1b[0m: 'x'\r\n${GLOO}`,
    ": KeyError: 'x'",
  ],
  [
    'a crash',
    `${GLOO.replace('gloo', 'x').replace('RuntimeError', 'note')}  traceback : Signal 11 (SIGSEGV) received by PID 7\n`,
    ': Signal 11 (SIGSEGV) received',
  ],
  ['a broken download', 'ConnectionResetError: [Errno 104] Connection reset by peer\n', ':'],
  ['no word at all', '', ':'],
])('the node with %s is the cause, although another exited first', (_, stderr, end) => {
  expect(joint([GLOO + TORCHRUN], [stderr])).toMatchObject({ error: `on node 1, it exited${end}\nsummary` });
});

test('an error while handling the loss of a peer is not the node’s own', () => {
  expect(joint([`${GLOO}OSError: cannot save\n`], ['ValueError: x\n'])).toMatchObject({
    error: expect.stringMatching(/^on node 1/),
  });
});

test('among equals, the first to end is the cause', () => {
  expect(joint(['TypeError: a\n'], ['TypeError: b\n'])).toMatchObject({
    error: expect.stringMatching(/^on node 0/),
  });
});

test('a drained or broken member comes before the failures that it causes', () => {
  expect(joint(['OSError: x\n'], ['', { kind: 'drained', reason: 'it left' }])).toEqual({
    kind: 'drained',
    reason: 'on node 1, it left',
  });
  const broken: AttemptOutcome = { kind: 'released', reason: 'its GPU broke', error_code: 'worker_lost' };
  expect(joint(['', { kind: 'drained', reason: '' }], ['', broken])).toMatchObject({
    kind: 'released',
    rank: 1,
  });
});

test('a member that rank 0 stopped never gives the reason, although it ended first', () => {
  const report = (rank: number, outcome: AttemptOutcome, wasAskedToHandOff = false) => ({
    ...{ rank, name: `node ${rank}`, outcome, wasAskedToHandOff },
  });
  const unaware = report(1, { kind: 'drained', reason: 'its worker handed it off' });
  const reasonWith = (other: ReturnType<typeof report>) => jointOutcome([unaware, other], 'pre-empted');

  expect(reasonWith(report(2, { kind: 'drained', reason: 'it left' }, true))).toMatchObject({
    reason: 'on node 2, it left',
  });
  // Rank 0's own script had finished, or failed for lack of the other before its own signal came.
  for (const outcome of [{ kind: 'stopped' } as const, FAILED])
    expect(reasonWith(report(0, outcome, true))).toEqual({ kind: 'drained', reason: 'pre-empted' });
  expect(jointOutcome([unaware, report(0, { kind: 'stopped' })])).toEqual({ kind: 'stopped' });
});

test('a job completes only if every member does', () => {
  expect(joint(['', { kind: 'completed' }], ['', { kind: 'stopped' }])).toEqual({ kind: 'stopped' });
});
