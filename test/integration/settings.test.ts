import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { onLinux } from '../support/abilities.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { canHave, MINIO } from '../support/tools.js';

const ESTABLISHED = '01';
const KEEPALIVE_TIMER = '02';

/** For each TCP connection of a process, the seconds until the kernel sends a keepalive probe, or null. */
function keepaliveTimersOf(pid: number): (number | null)[] {
  const own = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  return readFileSync(`/proc/${pid}/net/tcp`, 'utf8')
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter((fields) => fields[3] === ESTABLISHED && own.includes(`socket:[${fields[9]}]`))
    .map((fields) => fields[5].split(':'))
    .map(([timer, ticks]) => (timer === KEEPALIVE_TIMER ? Number.parseInt(ticks, 16) / 100 : null));
}

describe.skipIf(!(await canHave(MINIO)))('settings take effect', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    const env = {
      BATON_ATTEMPT_TIMEOUT_SECONDS: '700',
      BATON_CHECKPOINT_INTERVAL_SECONDS: '800',
      BATON_KEEPALIVE_SECONDS: '900',
    };
    cluster = await startCluster({ store: 's3', env });
  });
  afterAll(() => cluster?.stop());

  test('as the defaults of a request, which its own fields override', async () => {
    const specOf = async (fields) => {
      const id = await cluster.submit({ training_script: 'pass', ...fields });
      return (await cluster.json('GET', `/jobs/${id}/request`)).spec;
    };
    expect(await specOf({})).toMatchObject({
      attempt_timeout_seconds: 700,
      checkpoint_interval_seconds: 800,
    });
    const own = { attempt_timeout_seconds: 70, checkpoint_interval_seconds: 80 };
    expect(await specOf(own)).toMatchObject(own);
  });

  test.runIf(onLinux())('as keepalive on every connection', async () => {
    await cluster.untilJob(await cluster.submit('pass'), 'COMPLETED');
    for (const { pid } of [...cluster.serveProcesses, ...cluster.workerProcesses]) {
      // Polled, since the kernel shows another timer while data is on its way.
      await expect
        .poll(() => keepaliveTimersOf(pid), { timeout: 60_000 })
        .toSatisfy((timers) => timers.length > 0 && timers.every((left) => left > 600 && left <= 900));
    }
  });
});
