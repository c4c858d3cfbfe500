import { afterAll, beforeAll, beforeEach } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { result } from '../../../functions/events/result.js';
import { recoverStale } from '../../../functions/sweeps/stale-recovery.js';
import type { AttemptOutcome } from '../../../shared/contracts/attempt-report.js';
import type { WorkerProfile } from '../../../shared/contracts/worker.js';
import type { Assignment } from '../../../shared/protocol/task.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { profileWith, SimulatedWorker } from '../../support/simulated-worker.js';
import { until } from '../../support/until.js';

/** An attempt that was dispatched, with its workers by rank. */
export interface Team {
  id: string;
  members: SimulatedWorker[];
  /** The assignment of this rank. */
  at(rank: number): Assignment;
}

/** The handler rig, with simulated workers that can run jobs on several nodes. Each test starts with none. */
export class Fleet {
  rig!: HandlerRig;
  readonly workers = new Map<string, SimulatedWorker>();

  constructor(env: NodeJS.ProcessEnv = {}) {
    beforeAll(async () => {
      this.rig = await startHandlerRig(env);
    });
    beforeEach(async () => {
      for (const worker of this.workers.values()) worker.disconnect();
      this.workers.clear();
      await this.rig.reset();
    });
    afterAll(() => this.rig?.stop());
  }

  /** Starts a worker, or a new process of one. */
  async start(id: string, changes: Partial<WorkerProfile> = {}) {
    const earlier = this.workers.get(id);
    earlier?.disconnect();
    const address = earlier?.profile.address ?? `10.0.0.${this.workers.size + 1}`;
    const profile = profileWith({ address, abilities: ['nodes', 'hand_off'], ...changes });
    await until(() => Date.now() * 1000 > Number(earlier?.incarnation ?? 0), 'a later incarnation');
    const worker = new SimulatedWorker(this.rig.redis, id, profile);
    this.workers.set(id, worker);
    return worker.join(this.rig.deps.wakeUps);
  }

  async startMany(count: number, changes: Partial<WorkerProfile> = {}) {
    for (let n = 0; n < count; n++) await this.start(`w${this.workers.size}`, changes);
  }

  /** Dispatches, and gives the job's new attempt. It has no members if the job was not placed. */
  async place(id: string): Promise<Team> {
    const { sent, deps } = this.rig;
    sent.length = 0;
    await dispatch({}, deps);
    const given = sent.flatMap((event) =>
      event.queue === 'worker' && event.attempt.job_id === id ? event : [],
    );
    return {
      id,
      members: given.map(({ workerId }) => this.workers.get(workerId)),
      at: (rank) => given[rank].attempt as Assignment,
    };
  }

  /** The same, and every member claims. */
  async run(id: string): Promise<Team> {
    const team = await this.place(id);
    for (const member of team.members) await member.takeAssignments();
    return team;
  }

  /** A job that runs on new workers. */
  async runOn(nodes: number, request = {}): Promise<Team> {
    await this.startMany(nodes);
    return this.run(await this.rig.submit({ nodes, ...request }));
  }

  async lapse({ id }: Team, rank: number) {
    await this.rig.expireLease(id, rank);
    await recoverStale(this.rig.deps);
  }

  async finish(team: Team, rank: number, outcome: AttemptOutcome) {
    await team.members[rank].finish(team.at(rank), outcome);
    await result(team.at(rank), this.rig.deps);
  }

  /** What each of these workers hears when it reports the attempt. */
  verdicts(team: Team, workers = team.members) {
    return Promise.all(workers.map(async (worker) => (await worker.beat()).verdicts[team.at(0).fence]));
  }

  slotsTaken({ members }: Pick<Team, 'members'>) {
    return Promise.all(members.map(({ id }) => this.rig.redis.hlen(`baton:worker:${id}:slots`)));
  }

  /** Makes the change, and waits until each of these workers has been asked for a heartbeat. */
  async wakes(workers: SimulatedWorker[], change: () => Promise<unknown>) {
    const before = workers.map(({ wakeUps }) => wakeUps);
    await change();
    await until(() => workers.every(({ wakeUps }, n) => wakeUps > before[n]), 'every member to be woken');
  }
}
