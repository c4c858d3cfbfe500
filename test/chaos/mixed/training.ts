import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Baton } from '../../../shared/client/baton.js';
import type { JobHandle } from '../../../shared/client/job-handle.js';
import { randomToken } from '../../../shared/contracts/ids.js';
import type { Job } from '../../../shared/contracts/job.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { hasEnded } from '../../../shared/contracts/states.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';
import { assertCountIsExact, assertLogIsWhole, textsOf } from '../counting.js';
import type { Random } from '../random.js';
import { PATIENCE_SECONDS } from '../scenario.js';
import {
  assertRestoresWereSound,
  assertWeights,
  WEIGHTS_SOURCE,
  weightsPlan,
  withWeightsModule,
} from '../weights.js';
import { type MixedRig, SITES } from './mixed-rig.js';

const SOURCE = readFileSync(new URL('trainer.py', import.meta.url), 'utf8');
const SCRIPT = withWeightsModule(SOURCE);
export const PATIENCE = { timeoutSeconds: PATIENCE_SECONDS };

/** What one run of a kind of job has to work with. */
export interface Turn {
  rig: MixedRig;
  random: Random;
  /** Runs when the faults are over, the clean-up has had its time, and Redis has been rebuilt once more. */
  afterwards(check: () => Promise<void>): void;
}

/** Each runs some jobs, checks them, and gives them as they ended. */
export type Kinds = Record<string, (turn: Turn) => Promise<Job[]>>;

/** Any worker but the one for PyTorch, or those of one site. */
export function anywhere(random: Random): Record<string, string> {
  return random.chance(0.4) ? { takes: 'any' } : { site: random.pick(SITES) };
}

/** The request's part for running trainer.py in a project that also has these files. */
export async function asProject({ rig }: Turn, files: Record<string, string> = {}): Promise<JobRequest> {
  const folder = tempFolder({ 'trainer.py': SOURCE, 'weights.py': WEIGHTS_SOURCE, ...files });
  const code_ref = await rig.client.uploadProject(folder);
  return { training_script: undefined, code_ref, command: ['python', 'trainer.py'] };
}

function logUpTo(step: number): string {
  return Array.from({ length: step }, (_, index) => `${index + 1}\n`).join('');
}

/** A job of trainer.py. What `request` and `config` leave open is drawn at random. */
export class Training {
  readonly config;
  readonly request: JobRequest;
  handle!: JobHandle;
  /** Set once the job has completed. */
  log: string[] = [];
  private readonly wipesBefore: number;

  constructor(
    private readonly turn: Turn,
    request: JobRequest = {},
    config: Record<string, unknown> = {},
  ) {
    const { rig, random } = turn;
    const mode = request.checkpoint_mode ?? random.pick(['auto', 'auto', 'interval', 'explicit'] as const);
    this.config = {
      steps: random.whole(30, 120),
      save_every: random.pick([3, 6, 6, 12]),
      commits: mode === 'explicit',
      handler: random.chance(0.5),
      weights: weightsPlan(random, random.chance(0.7)),
      gpus: request.gpus,
      ...config,
    };
    this.request = {
      training_script: SCRIPT,
      training_config_json: this.config,
      checkpoint_mode: mode,
      checkpoint_interval_seconds: random.pick([0.5, 1]),
      keep_checkpoints: random.whole(1, 3),
      worker_labels: anywhere(random),
      ...request,
      env: { ...rig.marker, ...request.env },
    };
    this.wipesBefore = rig.wipes;
  }

  get hasMetWipe(): boolean {
    return this.turn.rig.wipes > this.wipesBefore;
  }

  async submit(user: Baton = this.turn.rig.client): Promise<this> {
    this.handle = await user.submit(this.request);
    return this;
  }

  /** Waits for something that must come before the job's end. */
  async until(what: string, condition: (job: Job) => unknown): Promise<void> {
    const isThere = async () => {
      await sleep(300);
      const job = await this.handle.status();
      return (hasEnded(job.state) || (await condition(job))) && job;
    };
    const job = await until(isThere, `${what}, in ${this.handle.id}`, PATIENCE_SECONDS * 1000);
    assert(!hasEnded(job.state), `it ended before ${what}: ${JSON.stringify(job)}`);
  }

  untilSaved(): Promise<void> {
    return this.until('a save', async () => (await this.handle.files({ glob: 'last-*' })).length > 0);
  }

  async ended(): Promise<Job> {
    const end = new AbortController();
    const waiting = this.handle.wait(PATIENCE).finally(() => end.abort());
    return (await Promise.all([waiting, this.watchCheckpoints(end.signal)]))[0];
  }

  async completed(): Promise<Job> {
    const { rig, afterwards } = this.turn;
    const [job, { steps, weights }] = [await this.ended(), this.config];
    this.log = await textsOf(this.handle);
    assertRestoresWereSound(rig, this.log, job.job_id);
    assertCountIsExact(job, steps);
    // A wipe may take a dead worker's last lines with it.
    const progress = this.log.filter((line) => /^(from|step) \d/.test(line));
    if (!this.hasMetWipe) assertLogIsWhole(progress, steps, job.job_id);
    afterwards(async () => {
      const [files, what] = [await rig.cluster.artifact(job.job_id), `the artifact of ${job.job_id}`];
      assert.equal(String(files['train.log']), logUpTo(steps), `the log file in ${what}`);
      await assertWeights(files, { plan: weights, step: steps }, what);
    });
    return job;
  }

  /** Counts what was stored, and checks the log file of each refresh, as far as outages let it see them. */
  private async watchCheckpoints(ended: AbortSignal): Promise<void> {
    const { cluster, tally } = this.turn.rig;
    for (const seen = new Set<string>(); !ended.aborted; await sleep(700)) {
      for (const { id, refresh, bytes, uploaded_bytes } of await cluster
        .checkpoints(this.handle.id)
        .catch(() => [])) {
        if (seen.has(id)) continue;
        seen.add(id);
        if (!refresh && bytes > 2 ** 20 && uploaded_bytes < bytes / 2)
          tally.add('also seen', 'large checkpoints that sent less than half of their bytes');
        const log =
          refresh && (await this.handle.readFile('train.log', { checkpoint: id }).catch(() => null));
        if (!log) continue;
        assert(logUpTo(this.config.steps).startsWith(String(log)), `${id} of ${this.handle.id} has ${log}`);
        tally.add('also seen', 'refreshes of log files');
      }
    }
  }
}

/** Runs one to its end. */
export async function train(...parts: ConstructorParameters<typeof Training>): Promise<Job[]> {
  return [await (await new Training(...parts).submit()).completed()];
}

/** Holds a training up after its first saves, or makes it fail there, until it is opened. */
export function closedGate({ rig }: Turn, { fails = false } = {}) {
  const path = join(rig.supplies.shared, `gate-${randomToken()}`);
  return { config: { gate: { path, fails, step: 14 } }, open: () => writeFileSync(path, '') };
}
