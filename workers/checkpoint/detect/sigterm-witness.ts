import { baseNameOf, quoted } from '../../../shared/runtime/file-names.js';
import { type Found, isUnchanged, type Listing } from '../files/listing.js';
import { changesBetween } from './changes.js';
import { newestFiles, openAmong } from './file-roles.js';
import type { OutputFolder } from './output-folder.js';
import { likelihoodOfSave, UNLIKELY } from './save-names.js';
import type { SaveWatcher, WatchedScript } from './save-watcher.js';
import { isTemporary, partPlayedBy } from './series.js';
import { earlierVersionOf, hasShrunk } from './shrunken-files.js';

/** A save that was under way when the script was sent SIGTERM. */
interface SaveUnderWay {
  listing: Listing;
  open: Found[];
}

/** A best model is not written by every save, and neither are reports. */
function isInEverySave({ path, type }: Found): boolean {
  const name = baseNameOf(path);
  const isOfSave = likelihoodOfSave(path) > UNLIKELY || /meta/i.test(name);
  return type === 'file' && isOfSave && !/best/i.test(path) && !isTemporary(path);
}

/** Judges a save that SIGTERM may have interrupted, by how it compares with the one before. */
export class SigtermWitness {
  private underWay: SaveUnderWay | undefined;

  constructor(
    private readonly output: OutputFolder,
    private readonly watcher: SaveWatcher,
  ) {}

  get sawSaveUnderWay(): boolean {
    return this.underWay !== undefined;
  }

  /** Call it just before the signal, with the script held still. */
  async lookBeforeSignal(script: WatchedScript, signal: AbortSignal): Promise<void> {
    const { watcher } = this;
    const { isBackground } = watcher.roles;
    const listing = await this.output.list(signal);
    const open = [...(await openAmong(listing, await script.filesOpenForWriting()))]
      .filter(([path, isAppending]) => !isAppending && !isBackground(path))
      .map(([path]) => listing.get(path) as Found);
    const { written } = await changesBetween(watcher.listing, listing);
    const hasBegun = written.some(({ path }) => !isBackground(path));
    if (watcher.unsettled || hasBegun || open.length > 0) this.underWay = { listing, open };
  }

  /** Why what the script has written since the checkpoint `before` is not a whole save, if anything shows that. */
  async objection(before: Listing, now: Listing): Promise<string | undefined> {
    const { isBackground } = this.watcher.roles;
    const written = (await changesBetween(before, now)).written.filter(({ path }) => !isBackground(path));
    if (written.length === 0) return undefined;
    for (const found of newestFiles(written)) {
      if (await hasShrunk(this.output.path, found, before))
        return `${quoted(found.path)} is shorter than in the save before`;
    }
    for (const then of this.underWay?.open ?? []) {
      const found = now.get(then.path);
      // Without an earlier version, nothing tells a file that was finished from one that was only flushed and closed.
      const wasFinished =
        found?.ino !== then.ino || (found.size > then.size && earlierVersionOf(found, before));
      if (!wasFinished && !isUnchanged(before.get(then.path), found))
        return `${quoted(then.path)} was being written when the signal came`;
    }

    const lastSave = [...before.values()].filter(
      (found) => isInEverySave(found) && !isBackground(found.path),
    );
    const [end] = newestFiles(lastSave);
    const parts = new Set(lastSave.map(({ path }) => partPlayedBy(path)));
    const followsLastSave = written.some(({ path }) => parts.has(partPlayedBy(path)));
    if (end && followsLastSave) {
      const isLikeEnd = ({ path }: Found): boolean =>
        path === end.path || (!before.has(path) && partPlayedBy(path) === partPlayedBy(end.path));
      return written.some(isLikeEnd)
        ? undefined
        : `it has nothing like ${quoted(end.path)}, which ended the save before`;
    }
    const wroteNoMore = written.every((found) => isUnchanged(this.underWay?.listing.get(found.path), found));
    return wroteNoMore ? 'the signal came in the middle of it' : undefined;
  }
}
