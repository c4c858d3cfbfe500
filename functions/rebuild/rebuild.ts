import pLimit from 'p-limit';
import { randomToken } from '../../shared/contracts/ids.js';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import { pause } from '../../shared/runtime/waiting.js';
import { restoreRevocations } from '../access/revocations.js';
import { followUp } from '../changes/follow-up.js';
import type { Deps } from '../deps.js';
import { leadRebuild } from '../state/rebuild/lead-rebuild.js';
import { openHeadStart } from '../state/rebuild/open-head-start.js';
import type { Phase } from '../state/rebuild/read-phase.js';
import { restoreJobs } from '../state/rebuild/restore-jobs.js';
import { announceStore } from '../state/records/store-identity.js';
import { noteBundles } from '../state/submissions/note-bundles.js';
import { checkJobsOnDemand, endHeadStart } from './head-start.js';
import { type Difference, fetchDifference, surveyRecords } from './rebuild-survey.js';
import { restoreUsers } from './restore-users.js';

const JOBS_PER_SCRIPT = 64;
const RENEW_LEAD_MS = 750;
// For a worker to notice that its connection is back, on top of its heartbeats.
const RECONNECT_MS = 500;

function requireLead<Reply extends { status: string }>(reply: Reply): Extract<Reply, { status: 'done' }> {
  if (reply.status !== 'done')
    throw new Outage('Redis changed again, or another control plane took over the rebuild');
  return reply as Extract<Reply, { status: 'done' }>;
}

/** For two heartbeats. A large fleet beats more slowly, and its size shows only as its workers report. */
async function waitForReports(
  heartbeatMs: number,
  readPaceMs: () => Promise<number>,
  signal: AbortSignal,
): Promise<void> {
  for (let waitedFor = 0, intervalMs = heartbeatMs; intervalMs > waitedFor; intervalMs = await readPaceMs()) {
    await pause((intervalMs - waitedFor) * 2 + (waitedFor ? 0 : RECONNECT_MS), signal);
    signal.throwIfAborted();
    waitedFor = intervalMs;
  }
}

/**
 * Brings Redis up to date with the store after it was wiped, restarted or replaced. One caller leads; if it
 * dies, the next carries on, and skips what Redis already has.
 */
export async function rebuild(deps: Deps): Promise<{ restored: number }> {
  const { redis, log } = deps;
  const leader = randomToken();
  const lead = await leadRebuild(redis, { leader });
  if (lead.status !== 'done') return { restored: 0 };
  const { generation } = lead;
  let store_ids: string[] = [];
  const advance = async (phase?: Phase): Promise<{ pace_ms: number }> =>
    requireLead(await leadRebuild(redis, { leader, generation, phase, store_ids }));
  const renewal = setInterval(() => advance().catch(() => {}), RENEW_LEAD_MS);
  const ended = new AbortController();
  const hearWorkers = (): Promise<void> =>
    waitForReports(deps.settings.heartbeatMs, async () => (await advance()).pace_ms, ended.signal);

  /** True once workers have reported, and Redis knew all that they run. The rebuild does not depend on it. */
  const giveHeadStart = async (): Promise<boolean> => {
    await hearWorkers();
    if ((await openHeadStart(redis, { generation })).status !== 'done') return false;
    checkJobsOnDemand(deps, generation, ended.signal).catch((error) =>
      log.warn({ cause: messageOf(error) }, 'jobs wait until all of Redis has been checked'),
    );
    await deps.events.dispatch();
    return true;
  };

  try {
    await restoreRevocations(deps);
    store_ids = await announceStore(deps);
    await restoreUsers(deps);
    const hasHeadStart = lead.was_ready && giveHeadStart().catch(() => false);
    const { urgent, history, anyUnfinished, batchKeys, acceptedBundles } = await surveyRecords(deps);
    const limit = pLimit(32);
    const restore = async (differences: Difference[]): Promise<void> => {
      for (let start = 0; start < differences.length; start += JOBS_PER_SCRIPT) {
        const page = differences.slice(start, start + JOBS_PER_SCRIPT);
        const jobs = await limit.map(page, (difference) => fetchDifference(deps, difference, batchKeys));
        requireLead(
          await restoreJobs(
            redis,
            generation,
            jobs.filter((job) => job !== undefined),
          ),
        );
      }
    };
    const restored = [...urgent, ...history].filter((difference) => difference.behind).length;
    if (restored > 0) {
      log.warn({ jobs: restored }, 'Redis has lost data; rebuilding it from the store');
      await endHeadStart(deps, generation);
    }

    await restore(urgent);
    await advance('reporting');
    if (anyUnfinished && lead.phase !== 'history') {
      // Attempts that Redis forgot are adopted only from this phase on. After a head start with nothing
      // to restore there are none, and workers need not be waited for again.
      const heard = hearWorkers();
      heard.catch(() => {});
      if (restored > 0 || !(await hasHeadStart)) await heard;
    }
    await advance('history');
    await followUp(deps);
    await restore(history);
    await noteBundles(redis, { keys: acceptedBundles });
    await advance('ready');
    if (restored > 0) log.info({ jobs: restored }, 'Redis is rebuilt');
    return { restored };
  } finally {
    ended.abort();
    clearInterval(renewal);
  }
}
