import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { describeLeftover, type Leftover } from '../../shared/contracts/leftovers.js';
import type { JobState } from '../../shared/contracts/states.js';
import { restoreCheckpoint } from '../checkpoint/restore/restore-checkpoint.js';
import { linkByName } from './dependency-links.js';
import type { InputContext } from './input-fetcher.js';
import { storeOutageNotice } from './transfer/download.js';
import { asInput } from './transfer/input-lost.js';

export interface Dependency {
  jobId: string;
  name: string | null;
  /** Null if the job has been purged. */
  state: JobState | null;
  trainingConfig: string;
  result: unknown;
  checkpointId: string | null;
  /** Set if that checkpoint is what a stopped script left. */
  leftover?: Leftover | null;
  guestData?: boolean;
}

const RESTORES_AT_ONCE = 4;

function* jobsJson(dependencies: Dependency[]): Generator<string> {
  yield '[';
  for (const [index, dependency] of dependencies.entries()) {
    const { jobId, name, state, trainingConfig, result, checkpointId, leftover, guestData } = dependency;
    const fields = JSON.stringify({
      ...{ job_id: jobId, name, state, result: result ?? null },
      output_left_by: leftover?.leftBy ?? null,
      last_whole_checkpoint: leftover ? leftover.lastWhole : checkpointId,
      guest_data: guestData,
    });
    // The config goes in as text: parsing it would round large integers, such as seeds.
    yield `${index ? ',' : ''}\n${fields.slice(0, -1)},"config":${trainingConfig || '{}'}}`;
  }
  yield ']\n';
}

/** Fills INPUTS_DIR: a folder with each dependency's output, a link by its name, and jobs.json. */
export async function fetchDependencies(
  dependencies: Dependency[],
  inputsDir: string,
  { store, signal: cancelled, log }: InputContext,
  seen: (path: string) => string,
): Promise<void> {
  const list = join(inputsDir, 'jobs.json');
  if (dependencies.length === 0) return writeFile(list, '[]\n');
  await writeFile(list, jobsJson(dependencies));
  const failed = new AbortController();
  const signal = AbortSignal.any([cancelled, failed.signal]);
  const onOutage = storeOutageNotice('the output of dependencies', log);
  const fetchOutput = async ({ jobId, checkpointId, leftover }: Dependency): Promise<void> => {
    const into = join(inputsDir, jobId);
    await mkdir(into);
    if (!checkpointId) return;
    if (leftover) log(describeLeftover(leftover, `The output of job ${jobId}`));
    await restoreCheckpoint({ store, jobId, checkpointId, into, signal, onOutage, visibleAs: seen(into) });
  };
  // Every restore has stopped before a failure is reported, so that none writes into a removed folder.
  await pLimit(RESTORES_AT_ONCE).map(dependencies, (dependency) =>
    asInput(`the output of job ${dependency.jobId}`, () => fetchOutput(dependency)).catch((error) =>
      failed.abort(error),
    ),
  );
  signal.throwIfAborted();
  await linkByName(dependencies, inputsDir, log);
}

/** The folder of a fetched dependency whose output is the job's dataset or base model. */
export function outputAsInput(role: string, jobId: string, inputsDir: string): Promise<string> {
  return asInput(`${role} job:${jobId}`, async () => {
    const folder = join(inputsDir, jobId);
    if ((await readdir(folder)).length > 0) return folder;
    throw new Error('that job saved nothing in its output folder, or it has been purged');
  });
}
