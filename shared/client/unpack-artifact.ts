import fs from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { extract, type Header } from 'tar-stream';
import { codeOf, messageOf, UserError } from '../runtime/errors.js';
import { nameFromBytes, nameToBytes, parentOf, pathOnDisk, quoted } from '../runtime/file-names.js';
import { MIB } from '../runtime/units.js';

const LEAVES_FOLDER = /(^|\/)\.{0,2}(\/|$)/;

/** On Windows a backslash or a colon would make another path of a name. */
function isMisread(name: string): boolean {
  return process.platform === 'win32' && /[\\:]/.test(name);
}

/** The archive is read as Latin-1, which keeps every byte of a name. */
function nameOf(latin1: string): string {
  return nameFromBytes(Buffer.from(latin1, 'latin1'));
}

/**
 * Writes entries below a new folder. Nothing can be written through a link, because links are made last.
 * Its calls are synchronous, so that none is under way when a broken download is cleared away.
 */
class FolderWriter {
  private readonly folders = new Map<string, Header | undefined>([['', undefined]]);
  private readonly links = new Map<string, Header>();

  constructor(private readonly root: string) {
    fs.mkdirSync(root);
  }

  async add(header: Header, content: AsyncIterable<Buffer>): Promise<void> {
    const path = nameOf(header.name).replace(/\/$/, '');
    if (LEAVES_FOLDER.test(path) || isMisread(path))
      throw new UserError(`${quoted(path)} is no name for a file in a folder. Download an archive instead.`);
    this.makeFolder(header.type === 'directory' ? path : parentOf(path));
    if (header.type === 'directory') this.folders.set(path, header);
    else if (header.type === 'symlink') this.links.set(path, header);
    else if (header.type === 'file') await this.writeFile(path, header, content);
    else throw new UserError(`${quoted(path)} is of a kind that no checkpoint holds: ${header.type}.`);
  }

  finish(warn: (message: string) => void): void {
    for (const [path, { linkname, mtime }] of this.links) {
      const target = nameOf(linkname);
      if (this.staysInside(parentOf(path), target)) {
        fs.symlinkSync(nameToBytes(target), this.onDisk(path));
        fs.lutimesSync(this.onDisk(path), mtime, mtime);
      } else {
        warn(`The link ${quoted(path)} was left out, as ${quoted(target)} may lie outside the folder.`);
      }
    }
    for (const [path, header] of this.folders) {
      if (!header) continue;
      // What the umask took stays off, and the owner can still move or delete the folder.
      fs.chmodSync(this.onDisk(path), fs.statSync(this.onDisk(path)).mode & (header.mode | 0o7700));
      fs.utimesSync(this.onDisk(path), header.mtime, header.mtime);
    }
  }

  private onDisk(path: string): string | Buffer {
    return pathOnDisk(this.root, path);
  }

  private makeFolder(path: string): void {
    if (this.folders.has(path)) return;
    this.makeFolder(parentOf(path));
    fs.mkdirSync(this.onDisk(path));
    this.folders.set(path, undefined);
  }

  private async writeFile(path: string, header: Header, content: AsyncIterable<Buffer>): Promise<void> {
    // Exclusive, so that two names that the file system takes for one are an error.
    const fd = fs.openSync(this.onDisk(path), 'wx', header.mode & 0o777);
    try {
      for await (const chunk of content) fs.writeFileSync(fd, chunk);
      fs.futimesSync(fd, header.mtime, header.mtime);
    } finally {
      fs.closeSync(fd);
    }
  }

  /** ".." is followed only out of a real folder: after a link it could lead anywhere. */
  private staysInside(folder: string, target: string): boolean {
    if (target.startsWith('/') || isMisread(target)) return false;
    let at = folder;
    for (const part of target.split('/')) {
      if (part === '' || part === '.') continue;
      if (part !== '..') at = at ? `${at}/${part}` : part;
      else if (at && this.folders.has(at)) at = parentOf(at);
      else return false;
    }
    return true;
  }
}

/** Unpacks a .tar.gz into a new folder, with every name as it is. Gives the number of entries. */
export async function unpackArtifact(
  chunks: AsyncIterable<Buffer>,
  folder: string,
  warn: (message: string) => void,
): Promise<number> {
  const writer = new FolderWriter(folder);
  // Not the package tar, which reads names as UTF-8 and takes "k:" for a drive.
  const entries = extract({ filenameEncoding: 'latin1' } as object);
  let count = 0;
  entries.on('entry', (header, content, next) => {
    count += 1;
    // The same error also ends the pipeline.
    content.on('error', () => {});
    writer.add(header, content as AsyncIterable<Buffer>).then(
      () => next(),
      (error) => entries.destroy(error),
    );
  });
  await pipeline(chunks, createGunzip({ chunkSize: MIB }), entries as unknown as NodeJS.WritableStream).catch(
    (error) => {
      throw codeOf(error)?.startsWith('Z_')
        ? new UserError(`The download is damaged: ${messageOf(error)}.`)
        : error;
    },
  );
  writer.finish(warn);
  return count;
}
