import type { AttemptId, UploadedCheckpoint } from '../../contracts/attempt-report.js';
import { parseCheckpointId } from '../../contracts/ids.js';
import type { Redis } from '../redis.js';
import { scriptBeside } from '../script.js';
import { decodeWrite, type RawWrite, type WrittenJob } from './fenced-write.js';

type Commit = AttemptId & { checkpoint: UploadedCheckpoint };

const run = scriptBeside<Commit & { number?: number }, RawWrite>(import.meta.url);

export async function commitCheckpoint(redis: Redis, commit: Commit): Promise<WrittenJob> {
  return decodeWrite(
    await run(redis, { ...commit, number: parseCheckpointId(commit.checkpoint.id)?.number }),
  );
}
