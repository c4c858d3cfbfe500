import type { AttemptId, UploadedCheckpoint } from '../../../shared/contracts/attempt-report.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { scriptBeside } from '../script.js';
import { type CheckpointArguments, checkpointArguments } from './checkpoint-arguments.js';
import { decodeWrite, type RawWrite, type WrittenJob } from './fenced-write.js';

type Commit = AttemptId & { checkpoint: UploadedCheckpoint };

const run = scriptBeside<AttemptId & CheckpointArguments, RawWrite>(import.meta.url);

export async function commitCheckpoint(
  redis: Redis,
  { checkpoint, ...attempt }: Commit,
): Promise<WrittenJob> {
  return decodeWrite(await run(redis, { ...attempt, ...checkpointArguments(checkpoint) }));
}
