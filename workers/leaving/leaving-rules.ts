import type { CloudName } from './clouds/cloud-names.js';

/** When a worker leaves without being told to. */
export interface LeavingRules {
  /** That of `--deadline`, on `Date.now()`. */
  deadline?: number | undefined;
  /** That of `--notice`. */
  cloud?: CloudName | undefined;
  /** That of `--exit-when-idle`. */
  idleMs?: number | undefined;
  /** For a launched worker: how long it stays with nothing to lose, and no word that its pool keeps it. */
  unkeptMs?: number | undefined;
}
