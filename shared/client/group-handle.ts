import type { Comparison } from '../contracts/comparison.js';
import type { Group } from '../contracts/job.js';
import type { GroupMetrics } from '../contracts/metrics.js';
import type { Connection } from './connection.js';
import type { WaitOptions } from './long-poll.js';

export function groupPath(name: string): string {
  return `/groups/${encodeURIComponent(name)}`;
}

/** The jobs that share a `group`. */
export class GroupHandle {
  constructor(
    private readonly connection: Connection,
    readonly name: string,
    private readonly owner?: string,
  ) {}

  /** How many of its jobs are in each state. */
  status(): Promise<Group> {
    return this.connection.call('GET', groupPath(this.name), { query: { owner: this.owner } });
  }

  /** Its jobs side by side: the settings that differ, their latest metrics and their results. */
  runs(): Promise<Comparison> {
    return this.connection.call('GET', `${groupPath(this.name)}/runs`, { query: { owner: this.owner } });
  }

  /** Each job's series of one metric, thinned to about so many points. */
  metrics(name: string, { points }: { points?: number } = {}): Promise<GroupMetrics> {
    const query = { name, points, owner: this.owner };
    return this.connection.call('GET', `${groupPath(this.name)}/metrics`, { query });
  }

  /** The group once all its jobs have ended. */
  async wait(options: WaitOptions = {}): Promise<Group> {
    const { pollUntil } = await import('./long-poll.js');
    const poll = {
      path: groupPath(this.name),
      query: { owner: this.owner },
      what: `group ${this.name}`,
      isFinal: (group: Group) => group.ended,
    };
    return pollUntil(this.connection, poll, options);
  }

  /** Cancels every job that has not ended. */
  async cancel(): Promise<void> {
    await this.connection.call('POST', `${groupPath(this.name)}/cancel`, { query: { owner: this.owner } });
  }
}
