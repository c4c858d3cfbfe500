import type { CheckpointReport, UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';

/** Call it again for each try, since the age of the save goes on growing during an outage. */
export function reportOf({ saved_at, ...checkpoint }: UploadedCheckpoint): CheckpointReport {
  return { ...checkpoint, saved_ms_ago: saved_at && Math.max(0, Math.round(Date.now() - saved_at)) };
}
