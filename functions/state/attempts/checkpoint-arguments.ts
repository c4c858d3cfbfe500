import type { UploadedCheckpoint } from '../../../shared/contracts/attempt-report.js';
import { parseCheckpointId } from '../../../shared/contracts/ids.js';

export interface CheckpointArguments {
  checkpoint?: Omit<UploadedCheckpoint, 'saved_at'> & { saved_ms_ago?: number };
  number?: number;
}

/** A checkpoint as Lua takes it. Its save is given by age, since the worker's clock is not Redis's. */
export function checkpointArguments(uploaded: UploadedCheckpoint | null): CheckpointArguments {
  if (!uploaded) return { checkpoint: undefined };
  const { saved_at, ...checkpoint } = uploaded;
  const saved_ms_ago = saved_at && Math.max(0, Math.round(Date.now() - saved_at));
  return { checkpoint: { ...checkpoint, saved_ms_ago }, number: parseCheckpointId(checkpoint.id)?.number };
}
