import type { RequestHandler } from 'express';
import type { QueueEvents } from '../../shared/queues/events.js';
import { CONTROL_QUEUES, workerQueueName } from '../../shared/queues/names.js';
import type { Deps } from '../deps.js';
import { readWorkers } from '../state/fleet/read-workers.js';
import { authorize } from './access.js';

export const BOARD_PATH = '/admin/queues';

const WORKER_QUEUES_SHOWN = 100;
// Its page links a web font, and Baton loads nothing from the internet.
const CONTENT_POLICY = "default-src 'self' 'unsafe-inline' data:";

async function openBoard(
  queues: QueueEvents,
  readOnlyMode: boolean,
): Promise<{ router: RequestHandler; show(names: string[]): void }> {
  const [{ createBullBoard }, { BullMQAdapter }, { ExpressAdapter }] = await Promise.all([
    import('@bull-board/api'),
    import('@bull-board/api/bullMQAdapter'),
    import('@bull-board/express'),
  ]);
  const serverAdapter = new ExpressAdapter().setBasePath(BOARD_PATH);
  const uiConfig = { boardTitle: 'Baton queues', miscLinks: [{ text: 'Dashboard', url: '/' }] };
  const { replaceQueues } = createBullBoard({ queues: [], serverAdapter, options: { uiConfig } });
  return {
    router: serverAdapter.getRouter(),
    show: (names) =>
      replaceQueues(names.map((name) => new BullMQAdapter(queues.queue(name), { readOnlyMode }))),
  };
}

/** Bull Board, for admins. It is loaded at the first visit. */
export function bullBoard(deps: Deps, queues: QueueEvents): RequestHandler {
  let opening: ReturnType<typeof openBoard> | undefined;
  return async (request, response, next) => {
    await authorize(request, [], deps);
    opening ??= openBoard(queues, !deps.settings.boardWritable);
    const board = await opening;
    if (request.path.startsWith('/api/')) {
      // This also answers 503 while Redis is away, where Bull Board would hang.
      const workers = (await readWorkers(deps.redis, 'live')).slice(0, WORKER_QUEUES_SHOWN);
      board.show([...CONTROL_QUEUES, ...workers.map((worker) => workerQueueName(worker.worker_id))]);
    }
    response.set('content-security-policy', CONTENT_POLICY);
    board.router(request, response, next);
  };
}
