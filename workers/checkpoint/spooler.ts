import { join } from 'node:path';
import { quoted } from '../../shared/runtime/file-names.js';
import { MIB } from '../../shared/runtime/units.js';
import { pause } from '../../shared/runtime/waiting.js';
import { type CaptureParts, describeSave, newSelection } from './capture-parts.js';
import { removeSpool } from './capture-queue.js';
import { isAutoSave } from './detect/auto-saves.js';
import { changesBetween, holdsContent } from './detect/changes.js';
import { changedAfter } from './detect/commit-file.js';
import { newestFiles } from './detect/file-roles.js';
import { likelihoodOfSave, UNLIKELY } from './detect/save-names.js';
import { CLOCK_TICK_MS } from './detect/save-rhythm.js';
import type { WatchedScript } from './detect/save-watcher.js';
import { hasShrunk } from './detect/shrunken-files.js';
import type { Found, Listing } from './files/listing.js';
import { OutputMoved } from './files/read-listed.js';
import { spoolSources } from './pack/pack-sources.js';

export interface RunningParts extends CaptureParts {
  script: WatchedScript;
  signal: AbortSignal;
}

/** The output looked settled, but a closer look says otherwise. */
export class NotSettled extends Error {
  override name = 'NotSettled';
}

interface Terms {
  mayChange: (path: string) => boolean;
  /** The script has said that its output is whole. */
  isVouchedFor: boolean;
  halfReports?: string[];
  doubt?: string | undefined;
}

/**
 * Copies the output of a running script to the spool, and hands it to the uploads. Each method returns the listing that
 * it took, or undefined if there was nothing new.
 */
export class Spooler {
  private spools = 0;

  constructor(private readonly parts: RunningParts) {}

  /** Takes the output as last listed, or only `part` of it. */
  async spoolSettled(part: Listing | undefined): Promise<Listing | undefined> {
    const { watcher, script, signal } = this.parts;
    const { isBackground } = watcher.roles;
    try {
      const settled = watcher.listing;
      await watcher.observe(script, signal, true);
      await this.requireUnmoved(settled, { mayChange: isBackground, isVouchedFor: false });
      const listing = part ?? watcher.listing;
      return await this.spool(listing, {
        mayChange: isBackground,
        isVouchedFor: false,
        doubt: await this.doubtAbout(listing),
      });
    } catch (error) {
      if (!(error instanceof OutputMoved)) throw error;
      throw new NotSettled('the script writes again before its last save has been copied');
    }
  }

  /** Throws NotSettled if the script has written past its request. */
  async spoolCommitted(request: Pick<Found, 'ctimeMs'>): Promise<Listing | undefined> {
    await pause(Math.min(CLOCK_TICK_MS, request.ctimeMs + CLOCK_TICK_MS - Date.now()), this.parts.signal);
    return this.spoolAsOf(request).catch((error) => {
      if (!(error instanceof OutputMoved)) throw error;
      throw new NotSettled(
        `${quoted(error.path)} changed after BATON_COMMIT_FILE was created; wait until Baton has removed it`,
      );
    });
  }

  private async spoolAsOf(request: Pick<Found, 'ctimeMs'>): Promise<Listing | undefined> {
    const { watcher, script, signal } = this.parts;
    await watcher.observe(script, signal, true);
    const { listing, roles } = watcher;
    // So early in an attempt that it is not yet known as progress, a report may be caught half written.
    const halfReports = roles
      .unfinishedWith('save')
      .filter(({ found, isCutShort }) => isCutShort && likelihoodOfSave(found.path) === UNLIKELY)
      .map(({ found }) => found.path);
    const mayChange = (path: string): boolean =>
      roles.isIncidental(path) || halfReports.includes(path) || this.isBesideAutoSave(path);
    const later = await changedAfter(request, listing, mayChange);
    if (later) throw new OutputMoved(later.path);
    return holdsContent(listing)
      ? this.spool(listing, { mayChange, isVouchedFor: true, halfReports })
      : undefined;
  }

  /** auto_resume pauses the training, but not the threads that rewrite a tracker's small files. */
  private isBesideAutoSave(path: string): boolean {
    const { options, watcher } = this.parts;
    const size = watcher.listing.get(path)?.size ?? 0;
    return Boolean(options.spec.auto_resume) && !isAutoSave(path) && size < MIB;
  }

  /** An output also rests, with nothing open, when the script has died in the middle of a save. */
  private async doubtAbout(listing: Listing): Promise<string | undefined> {
    const { output, watcher, uploads, witness, script } = this.parts;
    const phase = await script.phase();
    if (phase === 'gone') throw new NotSettled('the script is exiting');
    if (phase === 'terminating') {
      const objection = await witness.objection(uploads.captured, listing);
      if (objection) throw new NotSettled(`the script's last save is not whole: ${objection}`);
      return 'the script was being stopped';
    }
    const { written } = await changesBetween(uploads.captured, listing);
    for (const found of newestFiles(written.filter(({ path }) => !watcher.roles.isBackground(path)))) {
      if (await hasShrunk(output.path, found, uploads.captured))
        return `${quoted(found.path)} is shorter than in the save before`;
    }
    return undefined;
  }

  private async requireUnmoved(before: Listing, { mayChange, isVouchedFor }: Terms): Promise<void> {
    const { listing, beingSaved } = this.parts.watcher;
    const { written, removed } = await changesBetween(before, listing);
    const moved = [written, removed].flat().find(({ path }) => !mayChange(path));
    const unsafe = moved ?? (isVouchedFor ? undefined : beingSaved?.found);
    if (unsafe) throw new OutputMoved(unsafe.path);
  }

  private async spool(listing: Listing, terms: Terms): Promise<Listing | undefined> {
    const { options, watcher, uploads, script, signal } = this.parts;
    const { roles, listing: first } = watcher;
    const startedAt = performance.now();
    const spool = join(options.spoolDir, String(++this.spools));
    let isQueued = false;
    try {
      const selection = newSelection(this.parts, listing, spool, signal);
      if (!terms.isVouchedFor) selection.mendPassedOver();
      const isRewrittenAtWill = ({ path }: Found): boolean =>
        roles.roleOf(path) === 'progress' ||
        terms.halfReports?.includes(path) ||
        (terms.isVouchedFor && !roles.isIncidental(path) && !roles.open.has(path) && terms.mayChange(path));
      const unsent = await uploads.unsentAmong(listing);
      // What is copied as a part of the save must stay put, even if the next look takes it for progress.
      const ofSave = new Set(unsent.map(({ path }) => path).filter((path) => !terms.mayChange(path)));
      const mayChange = (path: string): boolean => !ofSave.has(path) && terms.mayChange(path);
      await selection.copyProgress(unsent.filter(isRewrittenAtWill), script);
      await selection.backUpDatabases(options.backUpDatabase);
      await selection.compareByContent(false);
      const { written, removed } = await changesBetween(uploads.captured, selection.listing);
      if (written.length + removed.length === 0 && !uploads.owesCapture) return undefined;

      const described = await describeSave(this.parts, selection, terms);
      await uploads.add(selection, async (plan) => {
        const sources = await spoolSources(selection.open, plan, spool, signal, options.makeRoom);
        await watcher.observe(script, signal, true);
        await this.requireUnmoved(first, { ...terms, mayChange });
        return { ...described, sources, spool, resumable: true, spoolMs: performance.now() - startedAt };
      });
      isQueued = true;
      if (described.save) options.onSave?.(described.save, 'copied');
      return selection.listing;
    } finally {
      if (!isQueued) await removeSpool(spool);
    }
  }
}
