import type { Settings } from '../shared/config/settings.js';
import type { Events } from '../shared/queues/events.js';
import type { Backends } from '../shared/records/job-records.js';
import type { Logger } from '../shared/runtime/logger.js';
import type { Notices } from '../shared/state/notices.js';

/** All that a handler may touch. Handlers keep nothing between calls. */
export interface Deps extends Backends {
  events: Events;
  notices: Pick<Notices, 'onJob'>;
  settings: Settings;
  log: Logger;
}
