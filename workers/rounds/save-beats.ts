import { isContent } from '../checkpoint/detect/changes.js';
import { numberedSaveOf } from '../checkpoint/detect/numbered-folders.js';
import { likelihoodOfSave, UNLIKELY } from '../checkpoint/detect/save-names.js';
import type { SaveWatcher } from '../checkpoint/detect/save-watcher.js';
import { partPlayedBy } from '../checkpoint/detect/series.js';
import type { Found } from '../checkpoint/files/listing.js';

const LEAST_REST_MS = 100;
const GAPS_REMEMBERED = 4;

/** How one member's saves follow each other. */
export interface SaveBeat {
  /** How many it has begun in this attempt. */
  saves: number;
  begunMsAgo: number;
  /** The shortest recent time from one to the next. */
  gapMs: number | undefined;
}

/** Counts a script's saves. One begins when, after a rest, something is written that the last one had too. */
export class SaveBeats {
  private saves = 0;
  private begunAt = 0;
  private lastWriteAt = 0;
  private wasWriting = false;
  private gapsMs: number[] = [];
  /** The parts that the latest save has, each with the numbered folder that it lies in. */
  private readonly parts = new Map<string, string | undefined>();

  get beat(): SaveBeat {
    const gapMs = this.gapsMs.length > 0 ? Math.min(...this.gapsMs) : undefined;
    return { saves: this.saves, begunMsAgo: Date.now() - this.begunAt, gapMs };
  }

  /** `written` is what the watcher's last look found new. */
  note(written: Found[], { roles, settleMs, beingSaved }: SaveWatcher): void {
    const files = written
      .filter((file) => isContent(file) && !roles.isBackground(file.path))
      .filter(({ path }) => likelihoodOfSave(path) > UNLIKELY)
      .sort((a, b) => a.ctimeMs - b.ctimeMs);
    for (const { path, ctimeMs } of files) {
      const [part, folder] = [partPlayedBy(path), numberedSaveOf(path)];
      const hasRested = !this.wasWriting && ctimeMs - this.lastWriteAt >= Math.min(LEAST_REST_MS, settleMs);
      const isAgain = this.parts.has(part) && (folder ? folder !== this.parts.get(part) : hasRested);
      if (isAgain || this.saves === 0) this.begin(ctimeMs);
      this.parts.set(part, folder);
      this.lastWriteAt = ctimeMs;
    }
    this.wasWriting = beingSaved !== undefined;
  }

  private begin(at: number): void {
    if (this.saves++ > 0) this.gapsMs = [...this.gapsMs, at - this.begunAt].slice(-GAPS_REMEMBERED);
    this.begunAt = at;
    this.parts.clear();
  }
}
