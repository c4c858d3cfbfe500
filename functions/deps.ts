import type { Settings } from '../shared/config/settings.js';
import type { Events } from '../shared/queues/events.js';
import type { Logger } from '../shared/runtime/logger.js';
import type { PoolDefinition } from './pools/definition.js';
import type { Backends } from './state/records/job-records.js';
import type { WakeUps } from './state/wake-ups.js';

/** All that a handler may touch. Handlers keep nothing between calls. */
export interface Deps extends Backends {
  events: Events;
  wakeUps: Pick<WakeUps, 'onJob' | 'onRecord' | 'onWorker'>;
  settings: Settings;
  log: Logger;
  /** Those of BATON_POOLS_FILE, in a control plane that has one and runs the handlers. */
  pools?: PoolDefinition[] | undefined;
  /** Aborts when this process begins to shut down. */
  closing: AbortSignal;
}
