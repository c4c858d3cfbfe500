import type {
  AttemptFacts,
  AttemptId,
  AttemptOutcome,
  CheckpointReport,
} from '../../../shared/contracts/attempt-report.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { scriptBeside } from '../script.js';
import { decodeWrite, type RawWrite, type WrittenJob } from './fenced-write.js';

type Report = AttemptId & {
  /** Of the member that reports. By default, 0. */
  rank?: number;
  outcome: AttemptOutcome;
  facts: AttemptFacts;
  checkpoint?: CheckpointReport | undefined;
  /** For a report that comes with no ticket: it counts only if the attempt is this process's. */
  assignee?: { worker_id: string; incarnation: string };
};

const run = scriptBeside<Report, RawWrite>(import.meta.url);

export async function recordOutcome(redis: Redis, report: Report): Promise<WrittenJob> {
  return decodeWrite(await run(redis, report));
}
