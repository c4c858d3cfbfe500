import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Job } from '../../shared/contracts/job.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { startedProcesses } from '../support/test-process.js';
import { Random } from './random.js';
import { Rig } from './rig.js';

/** A job that takes longer than this is stuck. */
export const PATIENCE_SECONDS = 240;

interface Setting {
  rig: Rig;
  random: Random;
  seconds: number;
  /** No job or fault begins after this. */
  over: AbortSignal;
}

/** Throws if a promise of Baton's was broken. `faults` has a count for each schedule. */
export interface Scenario {
  (setting: Setting): Promise<{ faults: number[]; jobs: Job[] }>;
  /** Its workers need networks of their own. */
  isApart?: boolean;
}

async function keepEvidence(rig: Rig): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'baton-chaos-'));
  const outputs = startedProcesses.map(({ name, pid, output }) => `--- ${name} (${pid})\n${output}`);
  writeFileSync(join(folder, 'faults.log'), `${rig.journal.join('\n')}\n`);
  writeFileSync(join(folder, 'processes.log'), outputs.join('\n'));
  const state = Promise.all([rig.client.workers(), rig.client.jobs()]).catch(messageOf);
  const late = new Promise((resolve) => setTimeout(resolve, 15_000, 'no answer').unref());
  writeFileSync(join(folder, 'state.json'), JSON.stringify(await Promise.race([state, late]), null, 1));
  const jobs = await Promise.race([rig.client.jobs().catch(() => []), late.then(() => [])]);
  const logs = jobs.map(async ({ job_id }) =>
    writeFileSync(join(folder, `${job_id}.log`), await rig.cluster.logs(job_id)),
  );
  await Promise.race([Promise.allSettled(logs), late]);
  return folder;
}

/** The seed fixes the jobs and the faults, but not how they interleave. */
export async function runScenario(scenario: Scenario, seed: number, seconds: number) {
  const [rig, over] = [await Rig.start(scenario.isApart), new AbortController()];
  const timer = setTimeout(() => over.abort(), seconds * 1000);
  try {
    const { faults, jobs } = await scenario({
      rig,
      random: new Random(String(seed)),
      seconds,
      over: over.signal,
    });
    const attempts: Record<string, number> = {};
    for (const { outcome } of jobs.flatMap((job) => job.attempts))
      attempts[String(outcome)] = (attempts[String(outcome)] ?? 0) + 1;
    const resumes = jobs.flatMap((job) => job.attempts).filter(({ resumed_from }) => resumed_from).length;
    return { faults: faults.reduce((sum, count) => sum + count), jobs: jobs.length, attempts, resumes };
  } catch (cause) {
    over.abort();
    throw new Error(`Seed ${seed} failed; see ${await keepEvidence(rig)}. ${messageOf(cause)}`, { cause });
  } finally {
    clearTimeout(timer);
    await rig.stop();
  }
}
