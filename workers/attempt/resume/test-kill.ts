import { KILLED_FOR_TEST } from '../../../shared/contracts/states.js';
import type { JobSpec } from '../../../shared/contracts/submission.js';
import type { ClaimedJob } from '../../../shared/protocol/calls.js';
import { isAutoSave } from '../../checkpoint/detect/auto-saves.js';
import type { DatedSave } from '../../checkpoint/detect/save-dates.js';
import { LIKELY, likelihoodOfSave } from '../../checkpoint/detect/save-names.js';

/** For `test_resume`: picks the moment at which to kill the script, once in the job's life. */
export class TestKill {
  private readonly isWanted: boolean;
  private saves = 0;

  constructor({ test_resume }: JobSpec, { attempts }: ClaimedJob) {
    this.isWanted = test_resume && !attempts.some(({ reason }) => reason === KILLED_FOR_TEST);
  }

  /** The first file with an unknown name may be one that the script writes as it starts. */
  isDueAfter({ files }: DatedSave): boolean {
    const isSurelySave = files.some(({ path }) => isAutoSave(path) || likelihoodOfSave(path) >= LIKELY);
    return this.isWanted && (++this.saves > 1 || isSurelySave);
  }
}
