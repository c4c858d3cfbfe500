import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { WORKER_COMMANDS, type WorkerCommand } from '../../shared/contracts/states.js';
import type { NodeCluster } from '../support/node-cluster.js';
import { until } from '../support/until.js';
import type { Random } from './random.js';
import { LEASE_MS, type Node, type Rig } from './rig.js';

export interface Occasion<Kind extends Rig = Rig> {
  rig: Kind;
  node: Node;
  /** Waits out the fault's length, which may be more or less than a lease. */
  lasts(): Promise<void>;
}

/** Each does its damage, and has undone it when it resolves. One that gives false found nothing to strike. */
export type Faults<Kind extends Rig = Rig> = Record<string, (occasion: Occasion<Kind>) => Promise<unknown>>;

async function frozen(parts: ({ freeze(): void; thaw(): void } | undefined)[], { lasts }: Occasion) {
  for (const part of parts) part?.freeze();
  await lasts();
  for (const part of parts) part?.thaw();
}

async function restartWorker({ node }: Occasion) {
  node.worker = await node.worker.restart();
}

async function restartServes(
  { rig, lasts }: Occasion,
  count: number,
  meanwhile: () => Promise<unknown> = lasts,
) {
  const victims = rig.serves.slice(0, count);
  for (const { name, running } of victims) assert(running, `${name} has exited`);
  await Promise.all(victims.map((serve) => serve.kill()));
  await meanwhile();
  rig.serves.splice(0, count, ...(await Promise.all(victims.map((serve) => serve.restart()))));
}

/** Repeats it until the worker obeys: a silent one cannot be commanded, and a wipe may take a command along. */
function command({ rig, node: { worker } }: Occasion, name: WorkerCommand) {
  const mode = () => [...worker.output.matchAll(/this worker is now (\w+)/g)].at(-1)?.[1] ?? 'active';
  const send = async () => {
    if (!worker.running || mode() === WORKER_COMMANDS[name]) return true;
    await rig.cluster.ok('POST', `/workers/${worker.id}/${name}`);
  };
  return until(send, `${worker.id} to obey ${name}`, 120_000);
}

export async function expectCleanExit(occasion: Occasion) {
  const { worker } = occasion.node;
  await until(() => !worker.running, `${worker.id} to leave`);
  assert.deepEqual(await worker.exited, { code: 0, signal: null });
  await restartWorker(occasion);
}

export const WORKER_DEATHS: Faults = {
  async 'kill a worker'(occasion) {
    assert.equal((await occasion.node.worker.kill()).signal, 'SIGKILL');
    await occasion.lasts();
    await restartWorker(occasion);
  },
  'freeze a worker': (occasion) => frozen([occasion.node.worker], occasion),
};

export const WORKER_FAULTS: Faults = {
  ...WORKER_DEATHS,
  async 'send a worker SIGTERM'(occasion) {
    occasion.node.worker.signal('SIGTERM');
    await expectCleanExit(occasion);
  },
  async 'drain a worker'(occasion) {
    await command(occasion, 'drain');
    await expectCleanExit(occasion);
  },
  async 'pause a worker'(occasion) {
    await command(occasion, 'pause');
    await occasion.lasts();
    await command(occasion, 'resume');
  },
  async 'cut a worker off'({ node, lasts }) {
    node.link.stall();
    await lasts();
    await node.link.heal();
  },
  async "lose a worker's replies"({ node, lasts }) {
    node.link.stallReplies();
    await lasts();
    node.link.cut();
    await node.link.heal();
  },
};

/** For a rig whose workers are apart. */
export const NETWORK_FAULTS: Faults = {
  async 'cut a worker from the next'({ rig, node, lasts }) {
    const next = rig.nodes[(rig.nodes.indexOf(node) + 1) % rig.nodes.length] as Node;
    const mend = (rig.cluster as NodeCluster).cut(node.worker.id, next.worker.id);
    await lasts();
    mend();
  },
  async 'unplug a worker'({ rig, node, lasts }) {
    const machine = (rig.cluster as NodeCluster).node(node.worker.id);
    machine.unplug();
    await lasts();
    machine.plugIn();
  },
};

export const OUTAGES: Faults = {
  'kill one control plane': (occasion) => restartServes(occasion, 1),
  'kill every control plane': (occasion) => restartServes(occasion, 2),
  'freeze one control plane': (occasion) => frozen(occasion.rig.serves.slice(1), occasion),
  'freeze every control plane': (occasion) => frozen(occasion.rig.serves, occasion),
  'freeze Redis': (occasion) => frozen([occasion.rig.cluster.redis], occasion),
  'freeze the store': async (occasion) =>
    occasion.rig.cluster.minio ? frozen([occasion.rig.cluster.minio], occasion) : false,
  async 'kill Redis'({ rig, lasts }) {
    await rig.cluster.redis.kill();
    await lasts();
    await rig.cluster.redis.restart();
  },
};

export async function flushRedis(rig: Rig): Promise<void> {
  rig.wipes++;
  const redis = new Redis(rig.cluster.redis.url);
  await redis.flushall().finally(() => redis.disconnect());
}

export const WIPES: Faults = {
  'kill every control plane': (occasion) => restartServes(occasion, 2),
  'flush Redis': ({ rig }) => flushRedis(rig),
  async 'replace Redis with an empty one'({ rig }) {
    rig.wipes++;
    await rig.cluster.redis.restart({ wipe: true });
  },
  'flush Redis with no control plane': (occasion) =>
    restartServes(occasion, 2, () => flushRedis(occasion.rig)),
  // The store then lacks the latest records, and gets some of them late.
  async 'flush Redis while the store is frozen'({ rig, lasts }) {
    if (!rig.cluster.minio) return false;
    rig.cluster.minio.freeze();
    await lasts();
    await flushRedis(rig);
    rig.cluster.minio.thaw();
  },
  async 'flush Redis as an attempt starts'({ rig }) {
    const starts = () => rig.nodes.map(({ worker }) => worker.output.lastIndexOf('attempt started')).join();
    const before = starts();
    await until(() => starts() !== before, 'an attempt to start', 3000).catch(() => {});
    await flushRedis(rig);
  },
  async 'flush Redis twice'({ rig, lasts }) {
    await flushRedis(rig);
    await lasts();
    await flushRedis(rig);
  },
};

export interface Schedule<Kind extends Rig> {
  faults: Faults<Kind>;
  /** The workers that it may pick. No two schedules share one. */
  nodes: Node[];
  longestCalmMs: number;
  /** No fault begins while this holds. */
  holdsOff?: () => boolean;
}

/** One fault after another until `over`, each kind once before any comes again. */
export async function inflict<Kind extends Rig>(
  rig: Kind,
  random: Random,
  schedule: Schedule<Kind>,
  over: AbortSignal,
): Promise<void> {
  const { faults, nodes, longestCalmMs, holdsOff } = schedule;
  for (;;) {
    for (const [name, fault] of random.shuffled(Object.entries(faults))) {
      await sleep(random.between(0, longestCalmMs), null, { signal: over }).catch(() => {});
      while (holdsOff?.() && !over.aborted) await sleep(500);
      if (over.aborted) return;
      const [node, ms] = [random.pick(nodes), random.whole(50, LEASE_MS * 2)];
      const event = `${name}${node ? ` (${node.worker.id})` : ''}, ${ms} ms`;
      rig.note(`begin: ${event}`);
      const hasStruck = (await fault({ rig, node, lasts: () => sleep(ms) })) !== false;
      rig.note(`${hasStruck ? 'end' : 'left out'}: ${event}`);
      if (hasStruck) rig.tally.add('faults', name);
    }
  }
}
