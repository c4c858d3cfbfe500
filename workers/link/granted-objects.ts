import pLimit from 'p-limit';
import type { NetworkSettings } from '../../shared/config/settings.js';
import type { ControlLink } from '../../shared/protocol/control-link.js';
import type { Task } from '../../shared/protocol/task.js';
import type { Logger } from '../../shared/runtime/logger.js';
import type { ObjectAccess } from '../../shared/storage/store.js';
import type { HttpAccess } from './http.js';
import { downloader } from './transfers/download.js';
import { S3Reach } from './transfers/s3-reach.js';
import { SendWindow } from './transfers/send-window.js';
import { CONNECTIONS } from './transfers/transfer-context.js';
import { uploader } from './transfers/upload.js';

/** The store as a joined worker's attempts reach it. They share the connections, and what is known of the way to S3. */
export function grantedObjects(
  link: ControlLink,
  http: HttpAccess,
  settings: NetworkSettings,
  log: Logger,
): (task: Task) => ObjectAccess {
  const reach = new S3Reach(http.dispatcher, settings, log);
  const window = new SendWindow(settings);
  const receiving = pLimit(CONNECTIONS);
  return (task) => {
    const context = { task, link, api: http, settings };
    return { get: downloader(context, reach, receiving), put: uploader(context, reach, window) };
  };
}
