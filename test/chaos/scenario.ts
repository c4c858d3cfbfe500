import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../shared/runtime/errors.js';
import { startedProcesses } from '../support/test-process.js';
import { Random } from './random.js';
import { Rig } from './rig.js';
import type { Tally } from './tally.js';

/** A job that takes longer than this is stuck. */
export const PATIENCE_SECONDS = 240;

interface Setting<Kind extends Rig> {
  rig: Kind;
  random: Random;
  seconds: number;
  /** No job or fault begins after this. */
  over: AbortSignal;
}

/** Throws if a promise of Baton's was broken. */
export interface Scenario<Kind extends Rig = Rig> {
  (setting: Setting<Kind>): Promise<void>;
  /** Default: `Rig.start`. */
  startRig?(): Promise<Kind>;
}

async function keepEvidence(rig: Rig): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'baton-chaos-'));
  const processes = new Set([...startedProcesses, ...rig.outputs()]);
  const outputs = [...processes].map(({ name, output }) => `--- ${name}\n${output}`);
  writeFileSync(join(folder, 'faults.log'), `${rig.journal.join('\n')}\n`);
  writeFileSync(join(folder, 'processes.log'), outputs.join('\n'));
  const state = Promise.all([rig.client.workers(), rig.client.jobs()]).catch(messageOf);
  const late = new Promise((resolve) => setTimeout(resolve, 15_000, 'no answer').unref());
  writeFileSync(join(folder, 'state.json'), JSON.stringify(await Promise.race([state, late]), null, 1));
  const jobs = await Promise.race([rig.client.jobs().catch(() => []), late.then(() => [])]);
  const started = jobs.filter(({ attempts }) => attempts.length > 0);
  const logs = started.map(async ({ job_id }) =>
    writeFileSync(join(folder, `${job_id}.log`), await rig.cluster.logs(job_id)),
  );
  await Promise.race([Promise.allSettled(logs), late]);
  return folder;
}

/** The seed fixes the jobs and the faults, but not how they interleave. */
export async function runScenario(scenario: Scenario, seed: number, seconds: number): Promise<Tally> {
  const [rig, over] = [await (scenario.startRig ?? Rig.start)(), new AbortController()];
  const timer = setTimeout(() => over.abort(), seconds * 1000);
  try {
    await scenario({ rig, random: new Random(String(seed)), seconds, over: over.signal });
    for (const { id } of rig.outputs()) if (id) rig.tally.add('workers started', rig.kindOf(id));
    return rig.tally;
  } catch (cause) {
    over.abort();
    throw new Error(`Seed ${seed} failed; see ${await keepEvidence(rig)}. ${messageOf(cause)}`, { cause });
  } finally {
    clearTimeout(timer);
    await rig.stop();
  }
}
