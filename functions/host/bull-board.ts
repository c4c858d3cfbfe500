import { readFileSync } from 'node:fs';
import type { Job } from 'bullmq';
import type { Request, RequestHandler, Response } from 'express';
import { JOB_ID } from '../../shared/contracts/ids.js';
import type { QueueEvents } from '../../shared/queues/events.js';
import { CONTROL_QUEUES, messageIdOf, workerQueueName } from '../../shared/queues/names.js';
import { reachRedis } from '../../shared/queues/redis.js';
import type { Deps } from '../deps.js';
import { readWorkers } from '../state/fleet/read-workers.js';
import { readJob } from '../state/jobs/read-jobs.js';
import { authorize } from './access.js';

export const BOARD_PATH = '/admin/queues';

const WORKER_QUEUES_SHOWN = 100;
const ATTEMPTS_SEARCHED = 100;
// Its page links a web font, and Baton loads nothing from the internet.
const CONTENT_POLICY = "default-src 'self' 'unsafe-inline' data:";
const BANNER = readFileSync(new URL('board-banner.html', import.meta.url), 'utf8');

async function openBoard(
  { redis, settings }: Deps,
  queues: QueueEvents,
): Promise<{ router: RequestHandler; show(names: string[]): void }> {
  const [{ createBullBoard }, { BullMQAdapter }, { ExpressAdapter }] = await Promise.all([
    import('@bull-board/api'),
    import('@bull-board/api/bullMQAdapter'),
    import('@bull-board/express'),
  ]);

  /** A job's id alone stands for the message of its latest attempt that has one in the queue. */
  class Adapter extends BullMQAdapter {
    override async getJob(id: string): Promise<Job | undefined> {
      if (!JOB_ID.test(id)) return super.getJob(id);
      const latest = (await readJob(redis, id))?.epoch ?? ATTEMPTS_SEARCHED;
      for (let epoch = latest; epoch > Math.max(0, latest - ATTEMPTS_SEARCHED); epoch--) {
        const message = await super.getJob(messageIdOf(id, epoch));
        if (message) return message;
      }
      return undefined;
    }
  }

  const serverAdapter = new ExpressAdapter().setBasePath(BOARD_PATH);
  const uiConfig = { boardTitle: 'Baton queues', miscLinks: [{ text: 'Dashboard', url: '/' }] };
  const { replaceQueues } = createBullBoard({ queues: [], serverAdapter, options: { uiConfig } });
  const options = { readOnlyMode: !settings.boardWritable };
  return {
    router: serverAdapter.getRouter(),
    show: (names) => replaceQueues(names.map((name) => new Adapter(queues.queue(name), options))),
  };
}

/** Of the workers that are alive or had a job lately. In a large fleet, the one that is asked for comes first. */
async function workerQueues({ redis }: Deps, queues: QueueEvents, request: Request): Promise<string[]> {
  const live = (await readWorkers(redis, 'live')).map(({ worker_id }) => workerQueueName(worker_id));
  const names = new Set([...live, ...(await queues.recentlyUsed())]);
  for (const name of CONTROL_QUEUES) names.delete(name);
  const asked = String(request.query.activeQueue ?? decodeURIComponent(request.path.split('/')[3] ?? ''));
  const shown = [...names].slice(0, WORKER_QUEUES_SHOWN);
  return names.has(asked) && !shown.includes(asked) ? [asked, ...shown] : shown;
}

/** Bull Board has no place for markup of ours, so the banner is added as its page is rendered. */
function addBanner(response: Response, fail: (error: unknown) => void): void {
  const render = response.render.bind(response);
  response.render = (view: string, values?: object) =>
    render(view, values, (error, page) =>
      error ? fail(error) : response.send(page.replace('</body>', () => `${BANNER}</body>`)),
    );
}

/** Bull Board, for admins. It is loaded at the first visit. */
export function bullBoard(deps: Deps, queues: QueueEvents): RequestHandler {
  const { redis } = deps;
  let opening: ReturnType<typeof openBoard> | undefined;
  return async (request, response, next) => {
    await authorize(request, [], deps);
    // While Redis is away, Bull Board would hang or show no queues.
    if (!request.path.startsWith('/static/')) await reachRedis(redis, () => redis.ping());
    if (request.path === '/api/ready') return void response.status(204).end();
    opening ??= openBoard(deps, queues);
    const board = await opening;
    if (request.path.startsWith('/api/'))
      board.show([...CONTROL_QUEUES, ...(await workerQueues(deps, queues, request))]);
    response.set('content-security-policy', CONTENT_POLICY);
    addBanner(response, next);
    board.router(request, response, next);
  };
}
