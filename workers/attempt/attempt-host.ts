import type { Backends } from '../../functions/state/records/job-records.js';
import type { Settings } from '../../shared/config/settings.js';
import type { Slot } from '../../shared/contracts/attempt-report.js';
import type { Events } from '../../shared/queues/events.js';
import type { Logger } from '../../shared/runtime/logger.js';
import type { NodeRuntime } from './workspace/node-runtime.js';

/** What an attempt needs of the worker that runs it. */
export interface AttemptHost extends Backends {
  workerId: string;
  incarnation: string;
  settings: Settings;
  log: Logger;
  events: Pick<Events, 'result'>;
  runtime: NodeRuntime;
  /** Sends a heartbeat now, rather than at its time. */
  beat(): void;
  /** Whether the scripts still running here leave room for this one. */
  hasRoomFor(slot: Slot): boolean;
  /** Resolves once the control plane has been told, or cannot be. */
  setAside(reason: string): Promise<void>;
}
