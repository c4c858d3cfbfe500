import { parentOf } from '../../../shared/runtime/file-names.js';
import type { Found } from '../files/listing.js';
import type { Format, Inspection } from './file-formats.js';
import { LIKELY, likelihoodOfSave, UNLIKELY } from './save-names.js';
import { isTemporary, seriesOf } from './series.js';

const SERIES_REMEMBERED = 10_000;
/** People put other things in files that merely begin like these. */
const LOOSE_FORMATS: Format[] = ['json', 'pickle'];

interface Version {
  found: Found;
  format: Format;
}

/** The last finished version of each series of files, which the next is judged against. */
export class FileHistory {
  private readonly versions = new Map<string, Version>();
  private readonly runFolders = new Set<string>();

  /** Returns false if this very version is known, as after a change of mode, or if it is yet to be renamed. */
  add(found: Found, { format, lacksEnd }: Inspection): boolean {
    const series = seriesOf(found.path);
    const last = this.versions.get(series)?.found;
    if (isTemporary(found.path)) return false;
    const isNew = last?.mtimeUs !== found.mtimeUs || last.ino !== found.ino;
    if (isNew && last && likelihoodOfSave(found.path) >= LIKELY) this.noteRunFolders(last.path, found.path);
    this.versions.delete(series);
    this.versions.set(series, { found, format: lacksEnd ? 'text' : format });
    const [oldest = ''] = this.versions.keys();
    if (this.versions.size > SERIES_REMEMBERED) this.versions.delete(oldest);
    return isNew;
  }

  sizeOf(path: string): number {
    return this.versions.get(seriesOf(path))?.found.size ?? 0;
  }

  /** Whether the same thing has been saved in it twice, so that it holds a whole run and not one save. */
  isRunFolder(path: string): boolean {
    return this.runFolders.has(path);
  }

  isCutShort({ path, size }: Found, { format, lacksEnd }: Inspection, isOpen: boolean): boolean {
    const last = this.versions.get(seriesOf(path));
    if (lacksEnd && (!LOOSE_FORMATS.includes(format) || last?.format === format)) return true;
    if (!last || size >= last.found.size) return false;
    if (size > 0) return isOpen && likelihoodOfSave(path) > UNLIKELY;
    return last.format !== 'text' || likelihoodOfSave(path) >= LIKELY;
  }

  private noteRunFolders(before: string, now: string): void {
    for (let folder = parentOf(now); folder; folder = parentOf(folder))
      if (before.startsWith(`${folder}/`)) this.runFolders.add(folder);
  }
}
