import type {
  AttemptFacts,
  AttemptId,
  AttemptOutcome,
  UploadedCheckpoint,
} from '../../../shared/contracts/attempt-report.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { scriptBeside } from '../script.js';
import { type CheckpointArguments, checkpointArguments } from './checkpoint-arguments.js';
import { decodeWrite, type RawWrite, type WrittenJob } from './fenced-write.js';

type Report = AttemptId & {
  outcome: AttemptOutcome;
  facts: AttemptFacts;
  checkpoint: UploadedCheckpoint | null;
};

const run = scriptBeside<Omit<Report, 'checkpoint'> & CheckpointArguments, RawWrite>(import.meta.url);

export async function recordOutcome(redis: Redis, { checkpoint, ...report }: Report): Promise<WrittenJob> {
  return decodeWrite(await run(redis, { ...report, ...checkpointArguments(checkpoint) }));
}
