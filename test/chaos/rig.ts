import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { Baton } from '../../shared/client/baton.js';
import { randomToken } from '../../shared/contracts/ids.js';
import type { Job } from '../../shared/contracts/job.js';
import { type Cluster, type ServeProcess, startCluster, type WorkerProcess } from '../support/cluster.js';
import { NodeCluster, startNodeCluster } from '../support/node-cluster.js';
import type { TcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';
import { scratchIn } from '../support/worker-machines.js';
import { Tally } from './tally.js';

export const LEASE_MS = 2000;

export const SETTINGS = {
  BATON_MIN_LEASE_SECONDS: String(LEASE_MS / 1000),
  BATON_LEASE_SECONDS: String(LEASE_MS / 1000),
  BATON_CONNECT_TIMEOUT_SECONDS: '2',
  BATON_STALL_TIMEOUT_SECONDS: '3',
  BATON_DRAIN_SECONDS: '4',
  BATON_STOP_GRACE_SECONDS: '1',
  BATON_MAX_WORKER_LOSSES: '100',
  BATON_MAX_LIFETIME_LOSSES: '100000',
  BATON_SLOTS: '2',
  BATON_LOG_REFRESH_SECONDS: '0.5',
};

export interface Node {
  /** What the report calls it. */
  kind: string;
  worker: WorkerProcess;
  /** Its link to Redis, or to the API that it has joined. */
  link: TcpProxy;
  /** Starts another process in the worker's place, with further flags. */
  startWith?(flags: string[]): Promise<WorkerProcess>;
}

/** The cluster that faults are tried on: two control planes, of which clients use the first, and three workers. */
export class Rig {
  readonly client: Baton;
  /** For every job's `env`, so that its processes can be found. */
  readonly marker = { CHAOS_RUN: randomToken() };
  readonly journal: string[] = [];
  readonly tally = new Tally();
  /** How often Redis has lost its data. */
  wipes = 0;

  protected constructor(
    readonly cluster: Cluster,
    readonly serves: ServeProcess[],
    readonly nodes: Node[],
  ) {
    this.client = new Baton({ url: cluster.url, token: cluster.token, firstContactSeconds: 300 });
  }

  static async start(isApart = false): Promise<Rig> {
    const options = { serves: 0, workers: 0, env: SETTINGS };
    const cluster = await (isApart ? startNodeCluster(options) : startCluster({ ...options, store: 's3' }));
    const startNode = async (sandbox: string, index: number): Promise<Node> => {
      const { link, env: through } = await cluster.startLinkProxy();
      const env = { ...through, BATON_SANDBOX: sandbox };
      const kind = `${cluster.join ? 'joined' : 'direct'}${sandbox === 'none' ? '' : ', sandbox'}`;
      return { kind, link, worker: await cluster.startWorker({ id: `w${index + 1}`, env }) };
    };
    const [serves, nodes] = await Promise.all([
      Promise.all([cluster.startServe(), cluster.startServe({ args: ['--only', 'handlers'] })]),
      Promise.all(['none', 'auto', 'none'].map(startNode)),
    ]);
    return new Rig(cluster, serves, nodes);
  }

  get isApart(): boolean {
    return this.cluster instanceof NodeCluster;
  }

  note(event: string): void {
    this.journal.push(`${new Date().toISOString()} ${event}`);
  }

  /** Enters jobs that have ended, and passed their checks, in the tally. */
  count(kind: string, jobs: Job[]): void {
    this.tally.add('jobs', kind, jobs.length);
    for (const { outcome, members, resumed_from, reason } of jobs.flatMap((job) => job.attempts)) {
      this.tally.add('attempts by outcome', String(outcome));
      for (const { worker_id } of members) this.tally.add('attempts by worker', this.kindOf(worker_id));
      if (outcome === 'lost' || outcome === 'drained')
        this.tally.add('attempts lost or handed off, by job', kind);
      if (resumed_from) this.tally.add('also seen', 'resumes');
      if (reason?.startsWith('pre-empted')) this.tally.add('also seen', 'pre-emptions');
    }
  }

  /** The output of every control plane and worker that has run, and the id of each worker. */
  outputs(): { name: string; output: string; id?: string }[] {
    return [...this.cluster.serveProcesses, ...this.cluster.workerProcesses];
  }

  kindOf(workerId: string): string {
    return this.nodes.find(({ worker }) => worker.id === workerId)?.kind ?? 'launched by a pool';
  }

  /** With no job left and no fault in force: everything is up, free and clean, and nothing logged an error. */
  async assertAtRest(): Promise<void> {
    let left: unknown[] = [];
    const leftovers = async () => {
      const workers = await this.cluster.workers();
      const idle = workers.filter(({ state }) => state === 'idle').map(({ worker_id }) => worker_id);
      return [
        ...this.nodes
          .filter(({ worker }) => !idle.includes(worker.id))
          .map(({ worker }) => `${worker.id} is not idle`),
        ...this.nodes.flatMap(({ worker }) => scratchIn(worker.workDir)),
        ...this.processesOfJobs(),
      ];
    };
    await until(
      async () => {
        left = await leftovers();
        return left.length === 0;
      },
      () => `nothing to be left, but found: ${left.join(', ')}`,
    );
    for (const { name, running } of this.serves) assert(running, `${name} has exited`);
    for (const { name, output } of this.outputs())
      assert.deepEqual(output.match(/^.*("level":"(error|fatal)"|Warning: |^ {4}at ).*$/gm), null, name);
  }

  async stop(): Promise<void> {
    await Promise.all([this.cluster.stop(), ...this.nodes.map(({ link }) => link.stop())]);
  }

  private processesOfJobs(): string[] {
    const isMarked = (pid: string) => {
      try {
        return readFileSync(`/proc/${pid}/environ`).includes(`CHAOS_RUN=${this.marker.CHAOS_RUN}`);
      } catch {
        return false;
      }
    };
    const pids = existsSync('/proc') ? readdirSync('/proc').filter((name) => /^\d+$/.test(name)) : [];
    return pids.filter(isMarked).map((pid) => `process ${pid}`);
  }
}
