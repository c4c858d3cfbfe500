import { forEachSliced } from '../../../shared/runtime/loops.js';
import type { OpenFile } from '../../process/script-process.js';
import { type Found, type Listing, look } from '../files/listing.js';
import type { Changes } from './changes.js';
import { type Format, inspect } from './file-formats.js';
import { FileHistory } from './file-history.js';
import { LogFiles } from './log-files.js';
import { ProgressFiles } from './progress-files.js';
import { likelihoodOfSave, UNLIKELY } from './save-names.js';
import { type UnfinishedFile, UnfinishedFiles } from './unfinished-files.js';

/** Bounds the reads of one look. A save that was interrupted shows it in the files that were written last. */
const INSPECTED_PER_LOOK = 64;
export const BESIDE_A_DATABASE = ['-journal', '-wal', '-shm'];
/** SQLite writes nothing, not even its first bytes, until there is a table. */
const DATABASE_NAME = /\.(db|sqlite3?)$/i;

/** Only the files of a `save` hold a checkpoint up. One that is `passed over` is unfinished, and the script has gone on. */
export type Role = 'save' | 'log' | 'progress' | 'database' | 'passed over';

export function newestFiles(files: Found[]): Found[] {
  return files
    .filter(({ type }) => type === 'file')
    .sort((a, b) => b.mtimeUs - a.mtimeUs)
    .slice(0, INSPECTED_PER_LOOK);
}

/** The listed files that are open or mapped, by path, each with whether it is only ever appended to. */
export async function openAmong(listing: Listing, openFiles: OpenFile[]): Promise<Map<string, boolean>> {
  const open = new Map<string, boolean>();
  const inodes = new Set(openFiles.map(({ ino }) => ino));
  await forEachSliced(inodes.size > 0 ? listing.values() : [], ({ type, path, dev, ino }) => {
    if (type !== 'file' || !inodes.has(ino)) return;
    const uses = openFiles.filter((file) => file.ino === ino && (file.dev ?? dev) === dev);
    if (uses.length > 0)
      open.set(
        path,
        uses.every(({ append }) => append),
      );
  });
  return open;
}

/** Tells the files of a save from those beside it, and knows which of them are unfinished. */
export class FileRoles {
  readonly history = new FileHistory();
  readonly progress = new ProgressFiles();
  /** As of the last time that the script was asked. */
  open = new Map<string, boolean>();
  private readonly unfinished: UnfinishedFiles;
  private readonly logs: LogFiles;
  private readonly databases = new Set<string>();
  private listing: Listing;

  constructor(
    private readonly folder: string,
    initial: Listing,
    patienceMs: number,
  ) {
    this.listing = initial;
    this.logs = new LogFiles(folder);
    this.unfinished = new UnfinishedFiles(patienceMs);
  }

  roleOf(path: string): Role {
    if (this.isDatabase(path) || this.isBesideDatabase(path)) return 'database';
    if (this.logs.has(path, this.open.has(path))) return 'log';
    if (this.progress.has(path)) return 'progress';
    return this.unfinished.files.get(path)?.isPassedOver ? 'passed over' : 'save';
  }

  logPaths(): string[] {
    return [...new Set([...this.logs.paths, ...this.open.keys()])].filter(
      (path) => this.roleOf(path) === 'log',
    );
  }

  readonly isBackground = (path: string): boolean => this.roleOf(path) !== 'save';

  /** Whether it may change at any moment without saying anything about a save. */
  readonly isIncidental = (path: string): boolean => !['save', 'passed over'].includes(this.roleOf(path));

  /** Progress may be the script's state all the same, unless its name says otherwise. */
  mayHoldState({ path, type }: Found): boolean {
    return type === 'file' && this.progress.has(path) && likelihoodOfSave(path) > UNLIKELY;
  }

  /** Whether it is a database in use. One that the script opens only to save it is a file like any other. */
  isDatabase(path: string): boolean {
    if (!this.databases.has(path)) return false;
    return (
      this.open.has(path) ||
      this.progress.has(path) ||
      BESIDE_A_DATABASE.some((end) => this.listing.has(path + end))
    );
  }

  private isBesideDatabase(path: string): boolean {
    return BESIDE_A_DATABASE.some(
      (end) => path.endsWith(end) && this.databases.has(path.slice(0, -end.length)),
    );
  }

  unfinishedWith(role: Role): UnfinishedFile[] {
    return [...this.unfinished.files.values()].filter(({ found }) => this.roleOf(found.path) === role);
  }

  /** The saves of earlier attempts are the first versions of this one's. */
  async noteRestored(restored: Found[]): Promise<void> {
    const whole: [Found, Format][] = [];
    for (const found of newestFiles(restored).reverse()) {
      const inspection = await inspect(this.folder, found);
      if (inspection && this.history.add(found, inspection)) whole.push([found, inspection.format]);
    }
    this.progress.noteLook(whole, []);
  }

  /** `isThorough` asks for the open files even if no change calls for it. */
  async noteLook(
    listing: Listing,
    { written, removed }: Changes,
    askOpenFiles: () => Promise<OpenFile[]>,
    isThorough: boolean,
  ): Promise<void> {
    const before = this.listing;
    this.listing = listing;
    await forEachSliced(removed, ({ path }) => this.forget(path));
    await this.logs.noteChanges(written, before);
    const isOfInterest = ({ path }: Found): boolean =>
      !this.logs.has(path, false) && !this.progress.has(path);
    const changed = written.filter(isOfInterest);
    // Reading the process tree costs more than listing a small folder, so a growing log alone does not cause it.
    if (isThorough || changed.length > 0 || this.unfinishedWith('save').length > 0)
      this.open = await openAmong(listing, await askOpenFiles());

    const suspects = [...this.open.keys(), ...this.unfinished.files.keys()].flatMap(
      (path) => listing.get(path) ?? [],
    );
    const begun: [Found, Format][] = [];
    const finished: [Found, Format][] = [];
    for (const found of new Set([...newestFiles(changed).reverse(), ...suspects])) {
      const wasUnfinished = this.unfinished.files.has(found.path);
      const format = isOfInterest(found)
        ? await this.judge(found)
        : void this.unfinished.files.delete(found.path);
      if (!format) continue;
      if (!this.unfinished.files.has(found.path)) finished.push([found, format]);
      else if (!wasUnfinished) begun.push([found, format]);
    }
    this.progress.noteLook(begun, finished);
    const saved = finished.map(([found]) => found).filter(({ path }) => this.progress.isSurelyNot(path));
    this.unfinished.passOver(saved, Date.now());
  }

  /** Records whether the file is unfinished. Returns its format if it is, or if it is a new version. */
  private async judge(found: Found): Promise<Format | undefined> {
    const { path, size } = found;
    const isOpen = this.open.has(path);
    const known = this.unfinished.files.get(path);
    if (known?.found === found && known.isOpen === isOpen) return undefined;
    const inspection = await inspect(this.folder, found);
    if (!inspection) return undefined;
    if (inspection.format === 'sqlite' || (size === 0 && DATABASE_NAME.test(path))) this.databases.add(path);
    else this.databases.delete(path);
    const isCutShort = this.history.isCutShort(found, inspection, isOpen);
    if (this.open.get(path) && !isCutShort) this.logs.add(path);
    const isEmptied = size === 0 && this.history.sizeOf(path) > 0;
    if (!this.isIncidental(path) && (isOpen || isCutShort || isEmptied)) {
      this.unfinished.note({ found, isOpen, isCutShort }, Date.now());
      return inspection.format;
    }
    this.unfinished.files.delete(path);
    if (this.isIncidental(path)) return undefined;
    // It may have been finished since it was listed, and the next look must not take that for one more version.
    const { mtimeUs } = (await look(this.folder, path)) ?? found;
    return this.history.add({ ...found, mtimeUs }, inspection) ? inspection.format : undefined;
  }

  private forget(path: string): void {
    this.logs.forget(path);
    this.databases.delete(path);
    this.unfinished.files.delete(path);
  }
}
