import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import type { JobHandle } from '../../../shared/client/job-handle.js';
import { MOST_NODES } from '../../../shared/contracts/node-limit.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { shellWord } from '../../../shared/runtime/shell-quoting.js';
import { plural } from '../../../shared/runtime/units.js';
import { clientOf } from '../api-access.js';
import { follow } from '../follow.js';
import { exitStatusOf } from '../job-display.js';
import type { Plan } from '../requests/plan.js';
import { send } from '../requests/send.js';
import { saveOutput } from '../save-output.js';
import { onStopSignal } from '../signals.js';
import { note, printJson } from '../terminal.js';
import { followResumeTest, isResumeTest } from './test-resume.js';

export interface RunFlags {
  output?: string;
  json?: boolean;
}

/** Found out before the job runs, not after. */
function checkOutputPlace({ output }: RunFlags): void {
  if (output && existsSync(output) && !(statSync(output).isDirectory() && readdirSync(output).length === 0)) {
    throw new UserError(`--output ${output} already exists and is not an empty folder. Name another place.`);
  }
}

async function followAndSave(
  handles: JobHandle[],
  plan: Plan,
  { output, json }: RunFlags,
  saves: boolean,
): Promise<number> {
  if (handles[0] && isResumeTest(plan)) return followResumeTest(handles[0], json);
  const names = handles.map(({ id }, index) => plan.jobs[index]?.request.name ?? id);
  const jobs = await follow(handles, names, json);
  for (const [index, handle] of handles.entries()) {
    const { checkpoint, strays } = jobs[index] ?? {};
    const place = output && handles.length > 1 ? join(output, handle.id) : output;
    if (checkpoint?.files && saves) note(`Its output is in ${await saveOutput(handle, place)}`);
    else if (checkpoint?.files && handles.length === 1)
      note(`Get its output with: baton download ${handle.id}`);
    else if (output)
      note(`Job ${handle.id} saved nothing, so there is no output to put in ${place}.`, 'yellow');
    if (!strays) continue;
    const what = 'The models that it saved outside its output folder';
    if (saves) note(`${what} are in ${await saveOutput(handle, undefined, { strays: true })}`, 'yellow');
    else note(`${what} were kept: baton download ${handle.id} --strays`, 'yellow');
  }
  if (json) printJson({ jobs });
  return exitStatusOf(jobs);
}

/** As it is typed in a shell, if several jobs all have the same one. */
function sharedGroup({ jobs }: Plan): string | undefined {
  const [group, ...others] = new Set(jobs.map(({ request }) => request.group));
  return group && others.length === 0 && jobs.length > 1 ? shellWord(group) : undefined;
}

function howToGoOn(handles: JobHandle[], plan: Plan): string {
  const ids = handles.map(({ id }) => id).join(' ');
  if (handles.length === 1)
    return `The job goes on.\n  Follow it:  baton logs -f ${ids}\n  Stop it:    baton cancel ${ids}`;
  const group = sharedGroup(plan);
  const which = group ? `--group ${group}` : ids;
  return `The jobs go on.\n  Wait for them:  baton wait ${which}\n  Stop them:      baton cancel ${which}`;
}

export async function runOnServer(command: Command, plan: Plan, flags: RunFlags): Promise<number> {
  checkOutputPlace(flags);
  let parting = 'Nothing was submitted.';
  onStopSignal((status) => {
    note(`\n${parting}`, 'yellow');
    process.exit(status);
  });
  const handles = await send(clientOf(command), plan, () => {
    parting = 'The job may have been submitted. "baton ls" shows whether it was.';
  });
  parting = `Stopped following. ${howToGoOn(handles, plan)}`;
  const what = handles.length === 1 ? `job ${handles[0]?.id}` : plural(handles.length, 'job');
  note(`Submitted ${what}. Ctrl-C only stops following.`);
  const status = await followAndSave(handles, plan, flags, flags.output !== undefined);
  const group = sharedGroup(plan);
  if (group) note(`See them side by side with: baton compare ${group}`);
  return status;
}

/** What a job asks of a worker by label or path, this machine's workers offer. */
function offerFor({ jobs }: Plan): { mounts: string[]; labels: Record<string, string> } {
  const requests = jobs.map(({ request }) => request);
  const paths = requests.flatMap((request) => [
    request.dataset_type === 'path' && request.dataset_ref,
    request.base_model_type === 'path' && request.base_model_ref,
  ]);
  return {
    mounts: [...new Set(paths.filter((path) => typeof path === 'string'))],
    labels: Object.assign({}, ...requests.map((request) => request.worker_labels)),
  };
}

/** One for each node of the largest job. A number that is wrong is for the API to name. */
function workersFor({ jobs }: Plan): number {
  const nodes = jobs.map(({ request }) => Number(request.nodes));
  return Math.max(1, ...nodes.filter((count) => Number.isInteger(count) && count <= MOST_NODES));
}

export async function runLocally(plan: Plan, flags: RunFlags): Promise<number> {
  checkOutputPlace(flags);
  let handles: JobHandle[] = [];
  let interruptedWith: number | undefined;
  const cancelAll = (): Promise<unknown> => Promise.allSettled(handles.map((handle) => handle.cancel()));
  onStopSignal((status) => {
    if (handles.length === 0) process.exit(status);
    interruptedWith = status;
    note('\nStopping the job, as a local one cannot go on alone. Its last checkpoint is kept.', 'yellow');
    void cancelAll();
  });
  const { startLocal } = await import('../../local/local-mode.js');
  const workers = workersFor(plan);
  const baton = await startLocal({ ...offerFor(plan), workers });
  try {
    handles = await send(baton, plan);
    const split = workers > 1 ? `, as ${workers} nodes that divide any GPUs between them` : '';
    note(`Running on this machine${split}. Ctrl-C stops the job.`);
    const status = await followAndSave(handles, plan, flags, true);
    return interruptedWith ?? status;
  } finally {
    await baton.stop();
  }
}
