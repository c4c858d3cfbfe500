import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import type { Checkpoint } from '../../../shared/contracts/job.js';
import type { Api } from '../../support/api.js';
import type { Plan } from './plans.js';

const SAVER = readFileSync(new URL('saver.py', import.meta.url), 'utf8');
const BESIDE_SAVES = /^(metrics\.json|tracker\.db|history\.csv|features\.bin)|\.tmp$/;

type Hashes = Record<string, string>;

interface Entry {
  epoch: number;
  state?: string;
  step?: number;
  files?: Hashes;
  /** The machine held the script up between two files of this state. */
  starved?: string;
  completed?: Hashes;
}

/** `in doubt` and `starved` are half saves within the limits that the manual names. */
export type Verdict = 'whole' | 'no save yet' | 'in doubt' | 'starved' | 'wrong';

function hashesOf(files: Record<string, Buffer>): Hashes {
  return Object.fromEntries(Object.entries(files).map(([path, bytes]) => [path, sha256Hex(bytes)]));
}

function parses(json: Buffer): boolean {
  try {
    JSON.parse(String(json));
    return true;
  } catch {
    return false;
  }
}

/** One generated script, and the judge of its checkpoints. */
export class SavingJob {
  id = '';
  readonly verdicts = new Map<string, Verdict>();
  readonly complaints: string[] = [];
  /** Copies of the database, one from each checkpoint. */
  readonly databases: string[] = [];
  private readonly ledger: string;
  private newestStored = -1;

  constructor(
    private readonly api: Api,
    readonly plan: Plan,
    private readonly folder: string,
  ) {
    this.ledger = join(folder, `${plan.seed}.ledger`);
    writeFileSync(this.ledger, '');
  }

  async submit(): Promise<void> {
    const { plan, ledger, folder } = this;
    this.id = await this.api.submit({
      training_script: SAVER,
      training_config_json: { ...plan, ledger, orders: folder },
      checkpoint_mode: plan.commits ? 'explicit' : 'auto',
      checkpoint_interval_seconds: plan.mapping ? 10 : 60,
      checkpoint_exclude: ['*.skip'],
      keep_checkpoints: 100,
      max_worker_losses: 50,
    });
  }

  entries(): Entry[] {
    return readFileSync(this.ledger, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }

  /** Whether a save that was begun after this many entries of the ledger is in a checkpoint. */
  hasAdvancedPast(entries: number): boolean {
    return this.newestStored >= entries;
  }

  async judgeNewCheckpoints(): Promise<void> {
    for (const checkpoint of await this.api.checkpoints(this.id)) {
      if (checkpoint.resumable && !this.verdicts.has(checkpoint.id)) await this.judge(checkpoint);
    }
  }

  async judgeArtifact(): Promise<void> {
    const { 'scratch.skip': _, ...onDisk } =
      this.entries().findLast(({ completed }) => completed)?.completed ?? {};
    const stored = hashesOf(await this.api.artifact(this.id));
    if (!isDeepStrictEqual(stored, onDisk))
      this.complain(`its artifact differs: ${JSON.stringify({ stored, onDisk })}`);
  }

  complain(what: string): void {
    this.complaints.push(`Job ${this.id}: ${what}\n${JSON.stringify(this.plan)}`);
  }

  private async judge({ id, warnings }: Checkpoint): Promise<void> {
    const files = await this.api.artifact(this.id, id);
    const entries = this.entries();
    const saved = Object.entries(hashesOf(files)).filter(([path]) => !BESIDE_SAVES.test(path));
    const origins = saved.map(([path, hash]) => entries.findIndex((entry) => entry.files?.[path] === hash));
    const newest = Math.max(...origins);
    const inNewest = origins.filter((origin) => origin === newest).length;
    const isWhole = !origins.includes(-1) && inNewest === this.plan.files.length;
    let verdict: Verdict = saved.length === 0 ? 'no save yet' : isWhole ? 'whole' : 'wrong';
    if (verdict === 'wrong' && warnings.some((text) => text.includes('may not be whole')))
      verdict = 'in doubt';
    if (verdict === 'wrong' && entries.some(({ starved }) => starved && starved === entries[newest]?.state))
      verdict = 'starved';
    this.verdicts.set(id, verdict);
    if (isWhole) this.newestStored = Math.max(this.newestStored, newest);
    if (verdict === 'wrong') {
      const held = saved.map(([path], at) => `${path}: ${entries[origins[at] ?? -1]?.state ?? 'cut short'}`);
      this.complain(`checkpoint ${id} holds ${held.join(', ')}`);
    }
    if (files['metrics.json'] && !parses(files['metrics.json']))
      this.complain(`checkpoint ${id} has half a metrics.json`);
    if (!files['tracker.db']) return;
    const copy = join(this.folder, `${this.id}-${id}`);
    mkdirSync(copy);
    for (const [path, bytes] of Object.entries(files))
      if (path.startsWith('tracker.db')) writeFileSync(join(copy, path), bytes);
    this.databases.push(join(copy, 'tracker.db'));
  }
}
