// Members that reach the head, and not each other.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { canMakeNetworks } from '../support/networks.js';
import { type NodeCluster, startNodeCluster } from '../support/node-cluster.js';
import { ranksJob } from '../support/ranks.js';
import { outcomesOf } from './support.js';

describe.skipIf(!canMakeNetworks())('workers with a cut between them', () => {
  let cluster: NodeCluster;
  beforeAll(async () => {
    const env = { BATON_CONNECT_TIMEOUT_SECONDS: '2', BATON_MIN_LEASE_SECONDS: '4' };
    cluster = await startNodeCluster({ workers: 3, env });
  });
  afterAll(() => cluster?.stop());

  it('start no script, and the job names them until the cut is mended', async () => {
    const mend = cluster.cut('w2', 'w3');
    const id = await cluster.submit(ranksJob('print("started")', { nodes: 3 }));
    const { attempts, waiting_reason } = await cluster.untilJob(id, (job) =>
      job.waiting_reason?.includes('reach'),
    );
    expect(attempts[0]?.reason).toMatch(
      /\(w2\) cannot reach node \d \(w3\) at 192\.0\.2\.\d+, port \d+: no answer/,
    );
    expect(waiting_reason).toMatch(/w2.*w3/);
    expect(await cluster.logs(id)).not.toContain('] started');
    mend();
    expect(outcomesOf(await cluster.untilJob(id, 'COMPLETED')).at(-1)).toBe('completed');
  });

  it('end an attempt that hangs because of it, and the job moves to two that reach each other', async () => {
    const id = await cluster.submit(
      ranksJob('print("started")\nwhile EPOCH == 1:\n    barrier()\n    time.sleep(0.1)'),
    );
    await cluster.untilLog(id, /started.*started/s);
    const pair = (await cluster.job(id)).attempts[0]?.members.map(({ worker_id }) => worker_id) ?? [];
    cluster.cut(pair[0] ?? '', pair[1] ?? '');
    const { attempts } = await cluster.untilJob(id, 'COMPLETED');
    expect(attempts[0]).toMatchObject({
      outcome: 'lost',
      reason: expect.stringContaining('stopped answering'),
    });
    expect(
      attempts
        .at(-1)
        ?.members.map(({ worker_id }) => worker_id)
        .sort(),
    ).not.toEqual(pair.sort());
  });
});
