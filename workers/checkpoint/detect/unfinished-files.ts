import { quoted } from '../../../shared/runtime/file-names.js';
import type { Found } from '../files/listing.js';
import { LIKELY, likelihoodOfSave, UNLIKELY } from './save-names.js';
import { seriesOf } from './series.js';

const SERIES_COUNTED = 1000;

export interface FileState {
  found: Found;
  isOpen: boolean;
  isCutShort: boolean;
}

export interface UnfinishedFile extends FileState {
  /** Since when it has been as it is. */
  since: number;
  savedMeanwhile: Set<string>;
  /** The script has gone on without finishing it, so it holds no checkpoint up. */
  isPassedOver: boolean;
}

export function describe({ found, isOpen, isCutShort }: FileState): string {
  if (isOpen) return `${quoted(found.path)} is open for writing`;
  return `${quoted(found.path)} ${isCutShort && found.size > 0 ? 'is cut short' : 'has been emptied'}`;
}

/** The files that are open, emptied or cut short. Each holds checkpoints up until it is finished or passed over. */
export class UnfinishedFiles {
  readonly files = new Map<string, UnfinishedFile>();

  constructor(private readonly patienceMs: number) {}

  note(state: FileState, now: number): void {
    const { path, ino, size } = state.found;
    const known = this.files.get(path);
    const goesOn = known?.found.ino === ino && size >= known.found.size;
    const file = goesOn
      ? known
      : { ...state, since: now, savedMeanwhile: new Set<string>(), isPassedOver: false };
    if (size > file.found.size && likelihoodOfSave(path) >= LIKELY) file.since = now;
    this.files.set(path, Object.assign(file, state));
  }

  /**
   * Stops waiting for an unfinished file once another has been saved twice, which shows that the script has gone on.
   * For one that is not cut short, also after `patienceMs`.
   */
  passOver(saved: Found[], now: number): void {
    const series = new Set(
      saved.filter(({ path }) => likelihoodOfSave(path) > UNLIKELY).map(({ path }) => seriesOf(path)),
    );
    for (const file of this.files.values()) {
      file.isPassedOver ||= !file.isCutShort && now - file.since >= this.patienceMs;
      for (const each of file.isPassedOver ? [] : series) {
        if (file.savedMeanwhile.has(each)) file.isPassedOver = true;
        else if (file.savedMeanwhile.size < SERIES_COUNTED) file.savedMeanwhile.add(each);
      }
    }
  }
}
