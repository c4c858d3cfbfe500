import type { Readable } from 'node:stream';

/** An archive's bytes, in a file or in the store. */
export interface ArchiveSource {
  size: number;
  /** Gives fewer bytes only at the archive's end. */
  read(at: number, length: number): Promise<Buffer>;
  stream(): Promise<Readable>;
}

/** A file's `content` must be read, if at all, before the next entry is asked for. */
export type ArchiveEntry =
  | { kind: 'folder'; name: string }
  | { kind: 'symlink' | 'hard-link'; name: string; target: string }
  | { kind: 'file'; name: string; mode: number; size: number; content: AsyncIterable<Buffer> };

export interface ReadOptions {
  /** Told ahead of large amounts of content, and may refuse them by throwing. */
  expect?(bytes: number): Promise<void>;
  /** A tar must be inflated even to be listed. This bounds that work. */
  mostInflatedBytes?: number;
}

/** The fault is the archive's, so reading it again would not help. */
export class BadArchive extends Error {}

export function damaged(why: string): BadArchive {
  return new BadArchive(`the archive is damaged: ${why}`);
}

export function escapes(name: string): BadArchive {
  return new BadArchive(`the archive's entry ${JSON.stringify(name.slice(0, 200))} escapes its folder`);
}

// What macOS adds for its own use. Loaders that take every `*.jpg` choke on `._photo.jpg`.
const MACOS_LITTER = /^(__MACOSX|\.DS_Store|\._.*)$/;

/** The parts of the path that an entry is unpacked to, or null if it is left out. */
export function pathPartsOf(name: string): string[] | null {
  const parts = name.split('/').filter((part) => part !== '' && part !== '.');
  if (name.startsWith('/') || parts.includes('..') || name.includes('\0')) throw escapes(name);
  return parts.some((part) => MACOS_LITTER.test(part)) ? null : parts;
}
