import type { SweepTask } from '../../shared/contracts/queue-messages.js';
import type { Deps } from '../deps.js';
import { dissolveBundles } from '../sweeps/bundles.js';
import { cleanUp } from '../sweeps/clean-up.js';
import { followGraph } from '../sweeps/graph.js';
import { releaseGroups } from '../sweeps/groups.js';
import { readNewLines } from '../sweeps/metrics.js';
import { queueNotices } from '../sweeps/notices.js';
import { sweepPools } from '../sweeps/pools/sweep-pools.js';
import { catchUpStore } from '../sweeps/records.js';
import { recoverStale } from '../sweeps/stale-recovery.js';
import { expireUploads } from '../sweeps/upload-expiry.js';

type Counts = Record<string, number>;

const TASKS: Record<SweepTask, (deps: Deps) => Promise<Counts>> = {
  'stale-recovery': recoverStale,
  'upload-expiry': expireUploads,
  graph: followGraph,
  records: catchUpStore,
  groups: releaseGroups,
  notices: queueNotices,
  'clean-up': cleanUp,
  pools: sweepPools,
  metrics: readNewLines,
  bundles: dissolveBundles,
};

export function sweep({ task }: { task: SweepTask }, deps: Deps): Promise<Counts> {
  return TASKS[task](deps);
}
