import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { PYTHON } from '../../support/python.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';
import { Random } from '../random.js';
import { planOf } from './plans.js';
import { SavingJob } from './saving-job.js';

const MOST_ROUNDS = 12;
const PATIENCE_MS = 120_000;
const FULL_SPEED_MS = 20_000;

/** Prints each database that is damaged, or holds half of a transaction. */
const CHECK_DATABASES = `
import sqlite3, sys
for path in sys.stdin.read().split():
    database = sqlite3.connect(path)
    has_table = database.execute("select count(*) from sqlite_master").fetchone()[0]
    is_intact = database.execute("pragma integrity_check").fetchone()[0] == "ok"
    if not is_intact or (has_table and database.execute("select sum(amount) from entries").fetchone()[0]):
        print(path)
    database.close()
`;

type Counts = Record<string, number>;

export interface SavingRun {
  seed: number;
  faults: number;
  scriptsAtOnce: number;
}

export interface SavingReport {
  scripts: number;
  /** Attempts that were cut off after their script had started, by how they ended. */
  faults: Counts;
  checkpoints: Counts;
  databases: number;
  /** Scripts whose checkpoints advanced only once they saved less often, as on a machine too busy to copy in time. */
  slowed: number;
  complaints: string[];
}

function countOne(counts: Counts, name: string): void {
  counts[name] = (counts[name] ?? 0) + 1;
}

function total(counts: Counts): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

async function tend(cluster: Cluster, jobs: SavingJob[]): Promise<void> {
  for (const job of jobs) {
    await job.judgeNewCheckpoints();
    if ((await cluster.job(job.id)).state === 'FAILED') await cluster.ok('POST', `/jobs/${job.id}/retry`);
  }
}

/** With the faults over, each script must get a new save into a checkpoint. */
async function requireAdvance(cluster: Cluster, jobs: SavingJob[], folder: string): Promise<number> {
  writeFileSync(join(folder, 'calm'), '');
  const begun = new Map(jobs.map((job) => [job, job.entries().length]));
  const stuck = () => jobs.filter((job) => !job.hasAdvancedPast(begun.get(job) ?? 0));
  const haveAdvanced = () => tend(cluster, stuck()).then(() => stuck().length === 0);
  const waitFor = (ms: number) => until(haveAdvanced, 'new checkpoints', ms).catch(() => {});
  await waitFor(FULL_SPEED_MS);
  const slowed = stuck().length;
  writeFileSync(join(folder, 'slower'), '');
  await waitFor(PATIENCE_MS);
  for (const job of stuck())
    job.complain(`its checkpoints do not advance: ${(await cluster.job(job.id)).checkpoint_problem}`);
  return slowed;
}

/** Some scripts go through `rounds` kills and drains of their worker, must then checkpoint anew, and complete. */
async function runGeneration(
  cluster: Cluster,
  random: Random,
  { scripts, rounds }: { scripts: number; rounds: number },
  report: SavingReport,
): Promise<void> {
  const folder = tempFolder();
  const jobs = Array.from(
    { length: scripts },
    (_, n) => new SavingJob(cluster, planOf(random.fork(n)), folder),
  );
  await Promise.all(jobs.map((job) => job.submit()));
  const saves = () => jobs.flatMap((job) => job.entries()).length;
  for (let round = 0; round < rounds; round++) {
    const savesBefore = saves();
    await until(() => saves() > savesBefore, 'a script to save', PATIENCE_MS);
    // Not a wait for anything: this is the random moment.
    await sleep(random.between(1000, 8000));
    const worker = cluster.worker('w1');
    await (round % 2 === 0 ? worker.terminate() : worker.kill());
    await worker.restart();
    await tend(cluster, jobs);
  }

  report.slowed += await requireAdvance(cluster, jobs, folder);
  await tend(cluster, jobs);
  writeFileSync(join(folder, 'finish'), '');
  for (const job of jobs) {
    const { attempts } = await cluster.untilJob(job.id, 'COMPLETED', PATIENCE_MS);
    await job.judgeArtifact();
    const input = job.databases.join('\n');
    const damaged = input && execFileSync(PYTHON, ['-c', CHECK_DATABASES], { input, encoding: 'utf8' });
    if (damaged) job.complain(`these databases are damaged: ${damaged}`);
    for (const { script_started_at, outcome } of attempts)
      if (script_started_at && outcome && outcome !== 'completed') countOne(report.faults, outcome);
    for (const verdict of job.verdicts.values()) countOne(report.checkpoints, verdict);
    report.scripts += 1;
    report.databases += job.databases.length;
    report.complaints.push(...job.complaints);
    if (job.complaints.length > 0) report.complaints.push(await cluster.logs(job.id));
    await cluster.ok('POST', `/jobs/${job.id}/purge`);
  }
  rmSync(folder, { recursive: true });
}

/** Runs generated scripts until they have met `faults` faults, and judges every resumable checkpoint. */
export async function runSaving(
  { seed, faults, scriptsAtOnce }: SavingRun,
  onProgress?: (report: SavingReport) => void,
): Promise<SavingReport> {
  const report: SavingReport = {
    scripts: 0,
    faults: {},
    checkpoints: {},
    databases: 0,
    slowed: 0,
    complaints: [],
  };
  const cluster = await startCluster({
    env: { BATON_SLOTS: String(scriptsAtOnce), BATON_DRAIN_SECONDS: '6' },
  });
  try {
    for (let generation = 0; total(report.faults) < faults; generation++) {
      const rounds = Math.min(
        MOST_ROUNDS,
        Math.ceil((1.3 * (faults - total(report.faults))) / scriptsAtOnce),
      );
      const random = new Random(`saving/${seed}/${generation}`);
      await runGeneration(cluster, random, { scripts: scriptsAtOnce, rounds }, report);
      onProgress?.(report);
    }
    return report;
  } finally {
    await cluster.stop();
  }
}
