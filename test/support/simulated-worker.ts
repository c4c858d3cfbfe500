import { claimAttempt } from '../../functions/state/attempts/claim-attempt.js';
import { commitCheckpoint } from '../../functions/state/attempts/commit-checkpoint.js';
import { recordOutcome } from '../../functions/state/attempts/record-outcome.js';
import { sendHeartbeat } from '../../functions/state/fleet/heartbeat.js';
import type { WakeUps } from '../../functions/state/wake-ups.js';
import type {
  AttemptId,
  AttemptOutcome,
  Claim,
  UploadedCheckpoint,
} from '../../shared/contracts/attempt-report.js';
import { checkpointIdOf } from '../../shared/contracts/ids.js';
import type { WorkerProfile } from '../../shared/contracts/worker.js';
import type { Redis } from '../../shared/queues/redis.js';

const FACTS = { script_started: true, script_exited: false, warnings: [] };

export function profileWith(changes: Partial<WorkerProfile> = {}): WorkerProfile {
  const machine = { hostname: 'simulated', gpus: [], cpus: 8, ram_gb: 64, disk_free_gb: 500 };
  return {
    ...machine,
    slots: 1,
    labels: {},
    mounts: [],
    require_approval: false,
    sandbox: 'none',
    problem: null,
    joined_with: null,
    ...changes,
  };
}

export function gpusOf(...memories: number[]): WorkerProfile['gpus'] {
  return memories.map((memory_gb, index) => ({
    index,
    uuid: null,
    name: 'GPU',
    memory_gb,
    memory_used_gb: 0,
    utilization: 0,
    skipped: null,
  }));
}

export function checkpointNumbered({ fence }: AttemptId, number: number, changes = {}): UploadedCheckpoint {
  return {
    id: checkpointIdOf(fence, number),
    files: 1,
    bytes: 1,
    uploaded_bytes: 1,
    resumable: true,
    warnings: [],
    new_save: true,
    duration_ms: 1,
    ...changes,
  };
}

/** Speaks a worker's side of the protocol one step at a time, and runs nothing. */
export class SimulatedWorker {
  /** What it reports in its heartbeats, by fence. */
  readonly running = new Map<string, AttemptId & { claim: Claim }>();
  readonly incarnation = String(Date.now() * 1000);
  disconnect = () => {};
  /** How often it has been asked for a heartbeat. */
  wakeUps = 0;
  private sequence = 0;

  constructor(
    private readonly redis: Redis,
    readonly id: string,
    readonly profile = profileWith(),
    private readonly intervalMs = 600_000,
  ) {}

  async join(wakeUps: Pick<WakeUps, 'onWorker'>): Promise<this> {
    const subscriptions: (() => void)[] = [];
    await new Promise<void>((subscribed) => {
      const hear = () => {
        this.wakeUps++;
        subscribed();
      };
      subscriptions.push(wakeUps.onWorker(this.id, hear));
    });
    this.disconnect = () => subscriptions.pop()?.();
    await this.beat();
    return this;
  }

  /** Gives the verdict on each attempt, by fence, and the assignments. */
  async beat(withProfile = true) {
    const attempts = [...this.running.values()].map((attempt) => ({ ...attempt, facts: FACTS }));
    const reply = await sendHeartbeat(this.redis, {
      worker_id: this.id,
      incarnation: this.incarnation,
      sequence: ++this.sequence,
      interval_ms: this.intervalMs,
      mode: 'active',
      leaving: false,
      via_api: false,
      profile: withProfile ? this.profile : undefined,
      attempts,
    });
    if (reply.status !== 'done') throw new Error(`The heartbeat was ${reply.status}`);
    return {
      ...reply,
      verdicts: Object.fromEntries(attempts.map(({ fence }, index) => [fence, reply.verdicts[index]])),
    };
  }

  async claim(attempt: AttemptId) {
    const reply = await claimAttempt(this.redis, {
      ...attempt,
      worker_id: this.id,
      incarnation: this.incarnation,
    });
    if (reply.status === 'done') this.running.set(attempt.fence, { ...attempt, claim: reply.claim });
    return reply;
  }

  /** Claims whatever it has been assigned. */
  async takeAssignments(): Promise<AttemptId[]> {
    const { assignments } = await this.beat();
    for (const assignment of assignments) await this.claim(assignment);
    return assignments;
  }

  commit({ job_id, fence }: AttemptId, checkpoint: UploadedCheckpoint) {
    return commitCheckpoint(this.redis, { job_id, fence, checkpoint });
  }

  async finish(
    { job_id, fence, rank }: AttemptId & { rank?: number },
    outcome: AttemptOutcome,
    checkpoint: UploadedCheckpoint | null = null,
  ) {
    const reply = await recordOutcome(this.redis, { job_id, fence, rank, outcome, checkpoint, facts: FACTS });
    if (reply.status !== 'unknown') this.running.delete(fence);
    return reply;
  }
}
