import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { frameworksPython, QUIET_CPU } from '../../frameworks/python.js';
import { weightDifference } from '../../frameworks/weights.js';
import { tempFolder } from '../../support/temp-folder.js';
import { TestProcess } from '../../support/test-process.js';
import { textsOf } from '../counting.js';
import { PATIENCE_SECONDS } from '../scenario.js';
import { assertRestoresWereSound } from '../weights.js';
import type { Kinds, Turn } from './training.js';

export const TRAINING_PATIENCE_SECONDS = 2 * PATIENCE_SECONDS;

const STEPS = 100;
// With FAULTS, the scripts take a fifth of a second for a step, in that many attempts.
const VARIABLES = { ...QUIET_CPU, STEPS: String(STEPS), FAULTS: '1000', COLLECT_SELDOM: '1' };
const undisturbed = new Map<string, Promise<Buffer>>();

function project(): string {
  const folder = tempFolder();
  cpSync(new URL('../../frameworks/scripts', import.meta.url), folder, { recursive: true });
  return folder;
}

async function weightsWithoutBaton(args: string[]): Promise<Buffer> {
  const [cwd, env] = [project(), { ...process.env, ...VARIABLES, TMPDIR: tempFolder() }];
  const run = new TestProcess('undisturbed', [await frameworksPython(), ...args], { cwd, env });
  assert.equal((await run.exited).code, 0, run.output);
  return readFileSync(join(cwd, 'model.pt'));
}

/** Keras repeats an epoch, so its weights differ. Its script checks the optimiser's count of steps instead. */
async function autoResumed({ rig, afterwards }: Turn, args: string[], { isExact = true } = {}) {
  const { CUDA_VISIBLE_DEVICES: _, ...variables } = VARIABLES;
  const handle = await rig.client.submit({
    code_ref: await rig.client.uploadProject(project()),
    command: ['python', ...args],
    auto_resume: true,
    checkpoint_interval_seconds: 3,
    worker_labels: { worker: 'torch' },
    priority: 1,
    env: { ...rig.marker, ...variables },
  });
  // Each attempt begins with imports that take many seconds.
  const job = await handle.wait({ timeoutSeconds: TRAINING_PATIENCE_SECONDS });
  const log = await textsOf(handle);
  assert.equal(job.state, 'COMPLETED', JSON.stringify(job));
  assertRestoresWereSound(rig, log, job.job_id);
  assert.doesNotMatch(log.join('\n'), /Warning: auto_resume/, job.job_id);
  for (const { resume } of job.attempts) {
    assert.notEqual(resume, 'started_over', JSON.stringify(job));
    if (resume === 'loaded') rig.tally.add('also seen', 'saves that a framework loaded');
  }
  afterwards(async () => {
    const weights = await handle.readFile(isExact ? 'model.pt' : 'model.keras');
    if (!isExact) return;
    if (!undisturbed.has(args[0])) undisturbed.set(args[0], weightsWithoutBaton(args));
    const expected = (await undisturbed.get(args[0])) as Buffer;
    if (!expected.equals(weights))
      assert.equal(weightDifference(await frameworksPython(), expected, weights), 0, job.job_id);
  });
  return [job];
}

export const FRAMEWORK_KINDS: Kinds = {
  'auto_resume, Trainer': (turn) => autoResumed(turn, ['trainer.py']),
  'auto_resume, Lightning': (turn) => autoResumed(turn, ['fit_lightning.py', 'lightning', '1']),
  'auto_resume, Keras': (turn) => autoResumed(turn, ['fit_keras.py'], { isExact: false }),
};
