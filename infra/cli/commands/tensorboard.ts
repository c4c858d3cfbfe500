import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Command } from 'commander';
import { Baton } from '../../../shared/client/baton.js';
import { ApiError } from '../../../shared/client/errors.js';
import type { Job } from '../../../shared/contracts/job.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { pause, unlessAborted } from '../../../shared/runtime/waiting.js';
import { addApiFlags } from '../api-access.js';
import { addExamples, settingsOf } from '../flags.js';
import { addGroupFlags, checkGroupFlags, findGroup, type GroupFlags } from '../group-lookup.js';
import { findJobs, JOB_ARGUMENT } from '../job-lookup.js';
import { onStopSignal } from '../signals.js';
import { JobMirrors } from '../tensorboard/job-mirrors.js';
import { argumentsFor, findTensorBoard, TensorBoardProcess } from '../tensorboard/tensorboard-process.js';
import { note, print, printJson } from '../terminal.js';

interface Flags extends GroupFlags {
  port?: string;
  json?: boolean;
}

function unlessPurged(error: unknown): Job[] {
  if (error instanceof ApiError && error.code === 'job_not_found') return [];
  throw error;
}

/** A group's later jobs are included. */
async function jobReader(baton: Baton, typed: string[], flags: Flags): Promise<() => Promise<Job[]>> {
  if (flags.group !== undefined) return (await findGroup(baton, flags.group, flags.owner)).relist;
  const handles = await findJobs(baton, typed, 'read');
  return async () => (await Promise.all(handles.map((job) => job.status().catch(unlessPurged)))).flat();
}

async function keepInStep(
  mirrors: JobMirrors,
  board: TensorBoardProcess,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    await pause(mirrors.pauseMs, signal);
    if (signal.aborted) return;
    await unlessAborted(mirrors.update(), signal).catch(() => {});
    if (signal.aborted) return;
    if (!mirrors.wasRewritten) continue;
    // Neither of its loaders reads a file again that was cut back or replaced.
    note("A job's event files were rewritten, as by a resume. Restarting TensorBoard at the same address.");
    mirrors.wasRewritten = false;
    await board.stop();
    if (!signal.aborted) board.start();
  }
}

async function show(command: Command, typed: string[], passedOn: string[], flags: Flags): Promise<void> {
  checkGroupFlags(typed, flags);
  const program = findTensorBoard();
  const root = mkdtempSync(join(tmpdir(), 'baton-tensorboard-'));
  process.on('exit', () => rmSync(root, { recursive: true, force: true, maxRetries: 3 }));
  const logdir = join(root, 'runs');
  mkdirSync(logdir);
  const port = flags.port === undefined ? [] : ['--port', flags.port];
  const board = new TensorBoardProcess([...program, ...argumentsFor(logdir, [...port, ...passedOn])]);
  const ending = new AbortController();
  let isStarted = false;
  let isAskedToStop = false;
  onStopSignal((status) => {
    if (!isStarted) process.exit(status);
    isAskedToStop = true;
    ending.abort();
  });

  // Its calls fail at once, since every update is a retry.
  const { url, token } = settingsOf(command);
  const baton = new Baton({ url, token, retrySeconds: 0 });
  const readJobs = await jobReader(baton, typed, flags);
  const mirrors = new JobMirrors(baton.connection, { logdir, scratch: join(root, 'scratch') }, readJobs);
  await mirrors.update();
  if (mirrors.isEmpty)
    note(
      'No event files so far. TensorBoard will show those that are written into the output folder.',
      'yellow',
    );

  board.start();
  isStarted = true;
  void board.ended.promise.then(() => ending.abort());
  void board.url.promise.then((address) => {
    if (flags.json) printJson({ url: address, logdir, runs: mirrors.runNames });
    else print(`TensorBoard is at ${address}. Press Ctrl-C to end it.`);
  });
  await keepInStep(mirrors, board, ending.signal);
  await board.stop();
  if (board.ended.value && !isAskedToStop)
    throw new UserError(`TensorBoard exited with ${board.ended.value}.`);
}

export function define(command: Command): void {
  command
    .usage('[options] [job...] [-- arguments for TensorBoard]')
    .argument('[job...]', JOB_ARGUMENT)
    .option('--port <port>', "TensorBoard's port on this machine (default: 6006, or the next that is free)")
    .option('--json', 'print JSON');
  addGroupFlags(command, 'all jobs of this group, also later ones');
  addApiFlags(command).action((words: string[], flags: Flags) => {
    const dashes = process.argv.indexOf('--');
    const passedOn = dashes < 0 ? [] : process.argv.slice(dashes + 1);
    return show(command, words.slice(0, words.length - passedOn.length), passedOn, flags);
  });
  addExamples(
    command,
    'baton tensorboard k3f9 baseline',
    'baton tensorboard --group sweep -- --samples_per_plugin images=100',
  );
}
