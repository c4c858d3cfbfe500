import type { Entry, FileEntry } from '../../../shared/checkpoint/manifest-format.js';
import type { PackedFile } from '../../../shared/checkpoint/pack-reader.js';
import { descriptors, writeAll } from '../../../shared/runtime/descriptors.js';
import { pathOnDisk } from '../../../shared/runtime/file-names.js';

/** As text, since Node takes a negative number for "now"; and mid-microsecond, since it rounds down. */
export function timeOf({ mtime_us }: Pick<Entry, 'mtime_us'>): string {
  return String((mtime_us + (mtime_us < 0 ? -0.5 : 0.5)) / 1e6);
}

/** The access time is set back too, so that the script's first read shows. */
export async function setModeAndTimes(fd: number, entry: FileEntry): Promise<void> {
  await descriptors.chmod(fd, entry.mode);
  await descriptors.utimes(fd, timeOf(entry), timeOf(entry));
}

export async function writeFile(into: string, { entry, content }: PackedFile): Promise<void> {
  // Exclusive, so that it cannot write through a link.
  const fd = await descriptors.open(pathOnDisk(into, entry.path), 'wx', 0o600);
  try {
    await writeAll(fd, content);
    await setModeAndTimes(fd, entry);
  } finally {
    await descriptors.close(fd);
  }
}
