import { forEachSliced } from '../../../shared/runtime/loops.js';
import type { Found } from '../files/listing.js';
import { isAutoSave } from './auto-saves.js';
import { likelihoodOfSave, POSSIBLE, WEIGHTS } from './save-names.js';

/** A save of auto_resume is what the next attempt will load, whatever else the script writes. */
const AUTO_SAVE = WEIGHTS + 1;

export interface DatedSave {
  /** When its last file was written. */
  at: number;
  files: Found[];
}

function rankOf({ path, type }: Found): number {
  if (type !== 'file') return 0;
  return isAutoSave(path) ? AUTO_SAVE : likelihoodOfSave(path);
}

/** Tells when the script saved. Once it has written weights, a change to anything else is no save. */
export class SaveDates {
  private bestRank = POSSIBLE;

  /** `written` is what changed since the last checkpoint. If the script has `vouchedFor` it, any of it counts. */
  async saveAmong(written: Found[], vouchedFor = false): Promise<DatedSave | undefined> {
    let files: Found[] = [];
    await forEachSliced(written, (found) => {
      const rank = rankOf(found);
      if (rank > this.bestRank) [this.bestRank, files] = [rank, []];
      if (rank === this.bestRank) files.push(found);
    });
    if (vouchedFor && files.length === 0) files = written.filter(({ type }) => type === 'file');
    const at = files.reduce((latest, { ctimeMs }) => Math.max(latest, ctimeMs), 0);
    return files.length > 0 ? { at: Math.min(at, Date.now()), files } : undefined;
  }
}
