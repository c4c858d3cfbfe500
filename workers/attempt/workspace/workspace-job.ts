import type { JobSpec, StoredFile } from '../../../shared/contracts/submission.js';
import type { ObjectAccess } from '../../../shared/storage/store.js';
import type { Dependency } from '../../inputs/dependencies.js';
import type { NodePlace } from '../../nodes/launcher-variables.js';
import type { OutputListener } from '../../process/script-process.js';

/** What a workspace needs of its attempt. */
export interface WorkspaceJob {
  jobId: string;
  fence: string;
  /** The user who submitted it, as the control plane says. */
  owner?: string | undefined;
  spec: JobSpec;
  /** If the attempt has several members. */
  place?: NodePlace | undefined;
  store: ObjectAccess;
  gpus: number[];
  secrets: Record<string, string>;
  uploadedDataset: StoredFile | null;
  dependencies: Dependency[];
  signal: AbortSignal;
  /** Baton's own lines. */
  log: (line: string) => void;
  /** Shown on the job. */
  warn: (text: string) => void;
  /** The output of builds, the setup command and the script. */
  onOutput: OutputListener;
}
