import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FakeGpu } from '../../support/fake-gpus.js';
import { until } from '../../support/until.js';
import { expectCleanExit, type Faults, type Occasion } from '../faults.js';
import type { MixedRig } from './mixed-rig.js';

/** A worker looks at its machine every five heartbeats, and acts on two readings in a row. */
const TWO_READINGS_MS = 5000;

async function withFirstGpu(gpu: FakeGpu, { rig, node, lasts }: Occasion<MixedRig>): Promise<void> {
  const { gpus, healthyGpus } = rig.machines;
  gpus[node.worker.id].set([gpu, ...healthyGpus.slice(1)]);
  await sleep(TWO_READINGS_MS).then(lasts);
  gpus[node.worker.id].set(healthyGpus);
}

export const GPU_FAULTS: Faults<MixedRig> = {
  'break a GPU': (occasion) => withFirstGpu({ fault: 'requires reset' }, occasion),
  'use a GPU outside Baton': (occasion) => withFirstGpu({ processes: { python: 4000 } }, occasion),
};

export const DESKTOP_FAULTS: Faults<MixedRig> = {
  async 'take a desktop back'({ rig, lasts }) {
    writeFileSync(rig.machines.ownerFile, '');
    await sleep(TWO_READINGS_MS / 2).then(lasts);
    rmSync(rig.machines.ownerFile);
  },
};

export const SPOT_FAULTS: Faults<MixedRig> = {
  async 'warn a spot machine'(occasion) {
    const { rig, node } = occasion;
    rig.machines.cloud.interrupt('terminate', 8);
    await until(() => !node.worker.running, 'the spot machine to leave');
    rig.machines.cloud.forget();
    await expectCleanExit(occasion);
  },
  async "reach a worker's deadline"({ node }) {
    await node.worker.terminate();
    const shortLived = await node.startWith?.(['--deadline', '25s']);
    await until(() => !shortLived?.running, 'the worker to leave by its deadline');
    assert.deepEqual(await shortLived?.exited, { code: 0, signal: null });
    node.worker = await node.worker.restart();
  },
};

/** One that has had a job. A launch that never gets so far makes its pool pause, for up to minutes. */
function workingMachine({ pool }: MixedRig): string | undefined {
  return pool.machines.find((id) => pool.read(`${id}.log`).includes('attempt started'));
}

export const POOL_FAULTS: Faults<MixedRig> = {
  async "kill a pool's machine"({ rig }) {
    const id = workingMachine(rig);
    return id !== undefined && rig.pool.killWorkers([id]);
  },
  async "drain a pool's machine"({ rig }) {
    const id = workingMachine(rig);
    return id !== undefined && rig.client.commandWorker(id, 'drain').catch(() => false);
  },
  async "fail a pool's list"({ rig, lasts }) {
    rig.pool.write('list.fails', '');
    await lasts();
    rig.pool.write('list.fails', undefined);
  },
};

export const STORE_FAULTS: Faults<MixedRig> = {
  async 'kill the store'({ rig, lasts }) {
    await rig.cluster.minio?.kill();
    await lasts();
    await rig.cluster.minio?.restart();
  },
};
