import { join } from 'node:path';
import { epochOf } from '../../shared/contracts/ids.js';
import { type CaptureParts, describeSave, newSelection, seriesRulesOf } from './capture-parts.js';
import { isAutoSave } from './detect/auto-saves.js';
import { changesBetween, holdsContent } from './detect/changes.js';
import { changedAfter } from './detect/commit-file.js';
import { findUnfinished } from './detect/numbered-folders.js';
import { describe } from './detect/unfinished-files.js';
import type { Listing } from './files/listing.js';
import { sourcesInPlace } from './pack/pack-sources.js';
import type { Capture } from './pack/upload.js';

/** How the script ended, which decides how much of what it left can be resumed from. */
export type ScriptEnding =
  /** It exited with 0 by itself. */
  | 'completed'
  /**
   * In a hand-off, it exited with 0 after Baton's SIGTERM and left no process behind. Or it exited with 0 by itself,
   * but another member did not.
   */
  | 'terminated'
  /** In a hand-off, SIGTERM ended it in some other way, perhaps in the middle of a save. */
  | 'interrupted'
  /** In a hand-off, it was killed while auto_resume kept it waiting after a save. */
  | 'parked'
  /** In a hand-off, it was killed as soon as a save looked like the one before. */
  | 'held'
  /**
   * It was killed at an unknown point, for a hand-off, a stall, a broken GPU or a test of resuming. Nothing more is
   * stored.
   */
  | 'killed'
  /**
   * It failed, was killed because another member ended, or its job was cancelled or timed out. What it left is stored,
   * but not resumed from.
   */
  | 'crashed';

export interface Left {
  listing: Listing;
  doubt?: string | undefined;
}

/** What a script that SIGTERM ended has left, as far as it can be resumed from. */
async function wholeSave(parts: CaptureParts, isClean: boolean): Promise<Left | undefined> {
  const { options, watcher, uploads, commitFile, witness } = parts;
  const { listing, roles, beingSaved } = watcher;
  const request = await commitFile.find();
  if (request && !(await changedAfter(request, listing, roles.isIncidental))) return { listing };
  if (options.spec.checkpoint_mode === 'explicit') return undefined;

  const isInOrder = isClean && !witness.sawSaveUnderWay;
  const folder = await findUnfinished(listing, uploads.captured, seriesRulesOf(parts, !isInOrder));
  const rest = folder ? folder.without : listing;
  const cut = beingSaved && rest?.has(beingSaved.found.path) ? describe(beingSaved) : undefined;
  const objection = cut ?? (rest && !isInOrder ? await witness.objection(uploads.captured, rest) : undefined);
  if (folder || objection) options.log(`The script's last save is not kept: ${folder?.why ?? objection}`);
  if (!rest || objection) return undefined;
  return { listing: rest, doubt: isInOrder ? undefined : 'SIGTERM may have cut it short' };
}

/** Undefined if a script that is gone has left nothing whole. */
export async function whatWasLeft(
  parts: CaptureParts,
  how: Exclude<ScriptEnding, 'killed'>,
): Promise<Left | undefined> {
  await parts.watcher.observe(null, parts.options.signal);
  const { listing, beingSaved } = parts.watcher;
  if (how === 'held')
    return beingSaved
      ? undefined
      : { listing, doubt: 'the script was stopped as soon as it looked like the save before' };
  if (how === 'terminated' || how === 'interrupted') return wholeSave(parts, how === 'terminated');
  if (how !== 'completed' || !parts.options.spec.auto_resume) return { listing };
  return { listing: new Map([...listing].filter(([path]) => !isAutoSave(path))) };
}

/**
 * The capture of what the script left, or undefined if that adds nothing. No upload may be under way. `leftMs` is the
 * time that a drain has left for uploads.
 */
export async function finalCapture(
  parts: CaptureParts,
  how: ScriptEnding,
  left: Left,
  leftMs: number,
): Promise<Capture | undefined> {
  const { options, watcher, uploads } = parts;
  if (!holdsContent(left.listing) && how !== 'completed') return undefined;
  const resumable = how !== 'crashed';
  const selection = newSelection(parts, left.listing, join(options.spoolDir, 'final'), options.signal);
  if (resumable && how !== 'completed') {
    const unsent = await uploads.unsentAmong(left.listing);
    selection.mendPassedOver();
    await selection.copyProgress(
      unsent.filter(({ path }) => watcher.roles.roleOf(path) === 'progress'),
      null,
    );
  }
  // A result is compared whole, since not every system shows which files were mapped. A drain has no time for that.
  await selection.compareByContent(how === 'completed' && leftMs === Number.POSITIVE_INFINITY);
  const { written, removed } = await changesBetween(uploads.committed, selection.listing);
  // A save that was copied after SIGTERM might have been unfinished. An orderly exit shows that it was whole.
  const endsDoubt = how === 'terminated' && !left.doubt && uploads.doubt === epochOf(options.fence);
  const addsNothing = written.length + removed.length === 0 && !endsDoubt && !uploads.owesCapture;
  if (addsNothing && how !== 'completed') return undefined;
  const described = await describeSave(parts, selection, {
    isVouchedFor: how === 'completed',
    doubt: left.doubt,
  });
  return {
    ...described,
    sources: sourcesInPlace(selection.open, await uploads.plan(selection)),
    resumable,
    newSave: resumable && described.newSave,
    doubt: resumable && how !== 'completed' && !endsDoubt ? described.doubt : undefined,
    spoolMs: 0,
  };
}
