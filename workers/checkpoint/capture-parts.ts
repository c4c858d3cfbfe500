import { epochOf } from '../../shared/contracts/ids.js';
import type { CaptureQueue } from './capture-queue.js';
import { changesBetween, isContent } from './detect/changes.js';
import type { CommitFile } from './detect/commit-file.js';
import type { SeriesRules } from './detect/numbered-folders.js';
import type { OutputFolder } from './detect/output-folder.js';
import type { SaveDates } from './detect/save-dates.js';
import type { SaveWatcher } from './detect/save-watcher.js';
import { Selection } from './detect/selection.js';
import type { SigtermWitness } from './detect/sigterm-witness.js';
import type { Found, Listing } from './files/listing.js';
import type { CheckpointerOptions } from './options.js';
import type { Pacing, Stakes } from './pacing.js';
import type { Capture } from './pack/upload.js';
import type { Problems } from './problems.js';

/** What the steps of taking one attempt's checkpoints share. */
export interface CaptureParts {
  options: CheckpointerOptions;
  output: OutputFolder;
  watcher: SaveWatcher;
  uploads: CaptureQueue;
  pacing: Pacing;
  commitFile: CommitFile;
  problems: Problems;
  dates: SaveDates;
  witness: SigtermWitness;
  /** Whether the next numbered folder should look like this one. */
  isPattern: SeriesRules['isPattern'];
}

export function seriesRulesOf(
  { watcher: { roles }, isPattern }: CaptureParts,
  mayBeCutShort: boolean,
): SeriesRules {
  const mayBeOneSave = (path: string): boolean => mayBeCutShort && !roles.history.isRunFolder(path);
  return { isBackground: roles.isBackground, mayBeOneSave, isPattern };
}

export function stakesAmong(written: Found[], { roles }: SaveWatcher): Stakes {
  return {
    hasSave: written.some((found) => isContent(found) && !roles.isBackground(found.path)),
    mayHoldState: written.some((found) => roles.mayHoldState(found)),
  };
}

export function newSelection(
  parts: CaptureParts,
  listing: Listing,
  scratch: string,
  signal: AbortSignal,
): Selection {
  const { options, output, watcher, uploads } = parts;
  const selection = new Selection(listing, {
    folder: output.path,
    watcher,
    lastCopyOf: uploads.lastCopyOf,
    scratch,
    signal,
  });
  const warning = selection.leaveOutUnreadable();
  if (warning) options.warn(warning);
  return selection;
}

/** What a checkpoint of `selection` says of the save in it. */
export async function describeSave(
  { options, watcher: { roles }, uploads, dates }: CaptureParts,
  { listing, warnings }: Selection,
  { isVouchedFor, doubt }: { isVouchedFor: boolean; doubt?: string | undefined },
): Promise<Pick<Capture, 'listing' | 'newSave' | 'save' | 'doubt' | 'warnings'>> {
  const { written } = await changesBetween(uploads.committed, listing);
  const saved = written.filter((found) => isContent(found) && roles.roleOf(found.path) !== 'log');
  const save = await dates.saveAmong(saved, isVouchedFor);
  const own = doubt ? epochOf(options.fence) : undefined;
  return {
    listing,
    newSave: saved.some((found) => roles.roleOf(found.path) !== 'progress' || roles.mayHoldState(found)),
    save,
    doubt: save ? own : (uploads.doubt ?? own),
    warnings: doubt
      ? [
          `Its save may not be whole, since ${doubt}. Any checkpoint before it is kept to fall back on.`,
          ...warnings,
        ]
      : warnings,
  };
}
