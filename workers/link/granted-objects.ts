import { JoinLink } from '../../shared/client/join-link.js';
import type { NetworkSettings } from '../../shared/config/settings.js';
import type { ControlLink } from '../../shared/protocol/control-link.js';
import type { Task } from '../../shared/protocol/task.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { ApiStore } from '../../shared/storage/api-store.js';
import type { ObjectAccess } from '../../shared/storage/store.js';
import type { HttpAccess } from './http.js';

export function grantedObjects(
  _link: ControlLink,
  http: HttpAccess,
  settings: NetworkSettings,
  _log: Logger,
): (task: Task) => ObjectAccess {
  const store = new ApiStore(new JoinLink(http.url, http.token, settings));
  return () => store;
}
