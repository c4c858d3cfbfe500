import type { AttemptId, CheckpointReport } from '../../../shared/contracts/attempt-report.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { scriptBeside } from '../script.js';
import { decodeWrite, type RawWrite, type WrittenJob } from './fenced-write.js';

type Commit = AttemptId & { checkpoint: CheckpointReport };

const run = scriptBeside<Commit, RawWrite>(import.meta.url);

export async function commitCheckpoint(redis: Redis, commit: Commit): Promise<WrittenJob> {
  return decodeWrite(await run(redis, commit));
}
