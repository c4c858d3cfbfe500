import type { Settings } from '../../shared/config/settings.js';
import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import type { Outage } from '../../shared/runtime/errors.js';
import type { ObjectAccess } from '../../shared/storage/store.js';
import type { DatedSave } from './detect/save-dates.js';
import type { Found } from './files/listing.js';
import type { Uplink } from './pack/uplink.js';
import type { Restored } from './restore/newest-intact.js';

export interface CheckpointerOptions {
  store: ObjectAccess;
  /** Measures the uploads. */
  uplink?: Uplink;
  jobId: string;
  fence: string;
  /** How many members the attempt has. One by default. */
  nodes?: number;
  spec: Pick<JobSpec, 'checkpoint_mode' | 'checkpoint_interval_seconds' | 'checkpoint_exclude'> &
    Partial<Pick<JobSpec, 'auto_resume'>>;
  settings: Pick<Settings, 'maxCheckpointFiles' | 'logRefreshMs'>;
  /** The folder that the script runs in. */
  jobDir: string;
  outputDir: string;
  /** The output folder as the script sees it, if a sandbox makes that differ. */
  visibleOutputDir?: string;
  spoolDir: string;
  commitFile: string;
  restored: Restored | null;
  restoredDoubt?: number | undefined;
  /** Copies an SQLite database of the output that is in use. Null if it stays locked, or is damaged. */
  backUpDatabase: (path: string) => Promise<string | null>;
  /** Has the worker's cache give up what it can spare, if the disk would then take this many bytes more. */
  makeRoom?: (bytes: number) => Promise<unknown>;
  /** Ends everything at once. */
  signal: AbortSignal;
  log: (line: string) => void;
  /** Makes it the job's latest checkpoint. Waits out outages, and throws only once `signal` has aborted. */
  commit: (checkpoint: UploadedCheckpoint, onOutage: (outage: Outage) => void) => Promise<void>;
  /** Why no checkpoint is being taken, or null when all is well again. */
  reportProblem: (why: string | null) => void;
  /** Shown on the job. */
  warn: (text: string) => void;
  /** Gets what the script has written since the last look, before anything of it is copied. */
  onWritten?: (written: Found[]) => Promise<void>;
  /** A save has been copied, and then committed. */
  onSave?: (save: DatedSave, stage: 'copied' | 'committed') => void;
}
