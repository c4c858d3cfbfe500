import type {
  AttemptFacts,
  AttemptId,
  AttemptOutcome,
  UploadedCheckpoint,
} from '../../contracts/attempt-report.js';
import { parseCheckpointId } from '../../contracts/ids.js';
import type { Redis } from '../redis.js';
import { scriptBeside } from '../script.js';
import { decodeWrite, type RawWrite, type WrittenJob } from './fenced-write.js';

type Report = AttemptId & {
  outcome: AttemptOutcome;
  facts: AttemptFacts;
  checkpoint: UploadedCheckpoint | null;
};

const run = scriptBeside<Report & { number?: number }, RawWrite>(import.meta.url);

export async function recordOutcome(redis: Redis, report: Report): Promise<WrittenJob> {
  return decodeWrite(
    await run(redis, { ...report, number: parseCheckpointId(report.checkpoint?.id ?? '')?.number }),
  );
}
