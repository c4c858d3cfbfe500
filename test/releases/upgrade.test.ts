import { expect, test } from 'vitest';
import { TickingJob } from '../integration/failures/ticking-job.js';
import { ADMIN_TOKEN, NO_BACKENDS, withNewToken } from '../support/access.js';
import { startCluster } from '../support/cluster.js';
import { buildReleases, startReleasedWorker } from '../support/release.js';
import { countingJob, Gate } from '../support/scripts.js';
import { tempFolder } from '../support/temp-folder.js';

test.for(await buildReleases())(
  "the manual's steps take a running cluster from $name to today, and no job loses anything",
  async (release, { onTestFinished }) => {
    const cluster = await startCluster({ serves: 0, workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
    onTestFinished(() => cluster.stop());
    const oldHead = await cluster.startServe({ main: release.main });
    const { token } = await withNewToken(cluster, 'node', 'worker');
    const joining = { env: { ...NO_BACKENDS, BATON_JOIN_URL: cluster.url, BATON_TOKEN: token } };
    const early = await cluster.cli(['worker'], joining);
    expect(early).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Upgrade the control plane first'),
    });

    const direct = cluster.spawn(['worker', '--id', 'early', '--work-dir', tempFolder()], { name: 'early' });
    await direct.untilOutput(/Upgrade the control plane first/);
    expect(await cluster.workers()).toEqual([]);

    const node = { id: 'node', args: ['--label', 'on=node', '--slots', '2'], ...joining };
    const [oldNode] = await Promise.all([
      cluster.startWorker({ ...node, main: release.main, env: { ...node.env, BATON_DRAIN_SECONDS: '3' } }),
      startReleasedWorker(cluster, release, { id: 'direct', args: ['--label', 'on=direct'] }),
    ]);
    const [onNode, onDirect, gate] = [new TickingJob(), new TickingJob({ savesEveryTicks: 10 }), new Gate()];
    const counting = countingJob({ steps: 6, holdAt: 3, gate });
    const [nodeId, directId, movedId] = await cluster.submitBatch([
      { ...onNode.request, worker_labels: { on: 'node' } },
      { ...onDirect.request, worker_labels: { on: 'direct' } },
      { ...counting, worker_labels: { on: 'node' } },
    ]);
    await Promise.all([onNode.untilTrained(0), onDirect.untilTrained(0), cluster.untilSaved(movedId, 3)]);

    await oldHead.terminate();
    const head = await cluster.startServe({ port: oldHead.port });
    await direct.untilOutput(/is ready for jobs/);
    await onNode.expectUndisturbed(cluster, nodeId);
    expect((await cluster.cli(['workers'])).stdout).toMatch(/^node .* 0\.1\.0 /m);
    expect((await cluster.cli(['doctor'])).stdout).toContain('of the first release: node');

    expect(await oldNode.terminate()).toMatchObject({ code: 0 });
    await cluster.startWorker({ ...node, workDir: oldNode.workDir });
    await cluster.untilLog(movedId, 'starting at 3');
    expect((await cluster.cli(['workers'])).stdout).not.toMatch(/^node .* 0\.1\.0 /m);
    expect((await cluster.cli(['doctor'])).stdout).toContain('Set BATON_LEGACY_JOIN=false');

    await head.terminate();
    await cluster.startServe({ port: head.port, env: { BATON_LEGACY_JOIN: 'false' } });
    gate.open();
    expect(await cluster.untilJob(movedId, 'COMPLETED')).toMatchObject({
      epoch: 2,
      result: { count: 6, total: 21 },
    });
    await onDirect.expectUndisturbed(cluster, directId);
  },
);
