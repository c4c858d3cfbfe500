import { rm, writeFile } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import type { DatedSave } from '../../checkpoint/detect/save-dates.js';
import { CLOCK_TICK_MS } from '../../checkpoint/detect/save-rhythm.js';
import { look } from '../../checkpoint/files/listing.js';

const LEAST_COST_MS = 10;
/** A script may remove the file only after it has saved, which hides how long that took. */
const FASTEST_BYTES_PER_MS = 500_000;

/** Writes a file where the script can write too, and so may have left a link. */
export async function replaceFile(path: string, text: string): Promise<void> {
  await rm(path, { force: true, recursive: true });
  await writeFile(path, text, { flag: 'wx' });
}

/** BATON_SAVE_FILE. Baton creates it, and a script that cares removes it and saves. */
export class SaveFile {
  /** Whether the script has ever removed it. */
  isHeeded = false;
  costMs = LEAST_COST_MS;
  /** The last moment, on the clock of file times, at which the script had surely not yet removed the latest request. */
  untakenAt = 0;
  /** The same for the last request that it took, until its save has been copied. */
  savingSince: number | undefined;
  private isAsking = false;
  /** Set from when the script has taken a request until its save has been seen. */
  private takenAt: number | undefined;
  private savedAt = Date.now();

  constructor(private readonly path: string) {}

  /** The script has taken the latest request, and its save has yet to be copied. */
  get isTaken(): boolean {
    return !this.isAsking && this.takenAt !== undefined;
  }

  async update(): Promise<void> {
    if (!this.isAsking) return;
    const lookedAt = Date.now();
    if (await look(dirname(this.path), basename(this.path))) {
      this.untakenAt = lookedAt - CLOCK_TICK_MS;
      return;
    }
    this.isAsking = false;
    this.isHeeded = true;
    this.savingSince = this.untakenAt;
    this.takenAt = Date.now();
  }

  noteSave({ at, files }: DatedSave): void {
    this.savedAt = at;
    if (this.takenAt === undefined) return;
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    this.costMs = Math.max(LEAST_COST_MS, at - this.takenAt, bytes / FASTEST_BYTES_PER_MS);
    this.takenAt = this.savingSince = undefined;
  }

  /** `msBetween` gives the interval for a save of some cost. */
  isDue(msBetween: (costMs: number) => number): boolean {
    if (this.isAsking) return false;
    // A save that is under way has no known cost, and another request would keep it from settling.
    if (this.takenAt !== undefined) return Date.now() - this.takenAt >= msBetween(Number.POSITIVE_INFINITY);
    return Date.now() - this.savedAt >= msBetween(this.costMs);
  }

  async ask(): Promise<void> {
    await this.update();
    if (this.isAsking) return;
    this.untakenAt = Date.now() - CLOCK_TICK_MS;
    await replaceFile(this.path, '');
    this.isAsking = true;
  }
}
