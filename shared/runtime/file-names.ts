import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';

// A file name is any bytes. As in Python, a byte that is not UTF-8 is held as a lone surrogate, U+DC80 to U+DCFF.
const ESCAPED_BYTE = /([\udc80-\udcff])/u;

export function nameFromBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  let name = '';
  for (let at = 0; at < bytes.length; ) {
    const length = [1, 2, 3, 4].find((count) => isUtf8(bytes.subarray(at, at + count)));
    name += length
      ? bytes.toString('utf8', at, at + length)
      : String.fromCharCode(0xdc00 + bytes.readUInt8(at));
    at += length ?? 1;
  }
  return name;
}

export function nameToBytes(name: string): Buffer {
  if (name.isWellFormed()) return Buffer.from(name);
  const pieces = name.split(ESCAPED_BYTE);
  return Buffer.concat(
    pieces.map((piece, index) => (index % 2 ? Buffer.of(piece.charCodeAt(0) - 0xdc00) : Buffer.from(piece))),
  );
}

/** What to hand to `fs` for a path below a folder. */
export function pathOnDisk(folder: string, path: string): string | Buffer {
  const whole = `${folder}/${path}`;
  return whole.isWellFormed() ? whole : nameToBytes(whole);
}

/** The folder that holds a relative path; empty at the top. */
export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')));
}

export function baseNameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

/** A path for a message: on one line, and harmless to a terminal. */
export function quoted(path: string): string {
  return JSON.stringify(path.length > 200 ? `...${path.slice(-200)}` : path);
}

/** A link's target that still resolves once its folder has left `oldFolder`: relative, if it pointed inside. */
export function movableTarget(linkPath: string, target: string, oldFolder: string): string {
  if (target !== oldFolder && !target.startsWith(`${oldFolder}/`)) return target;
  return posix.relative(`${oldFolder}/${parentOf(linkPath)}`, target) || '.';
}

/** The shortest of `paths` that is this path, or a folder that it lies in. */
export function outermostAmong(paths: Set<string>, path: string): string | undefined {
  let outermost: string | undefined;
  for (let each = path; each; each = parentOf(each)) if (paths.has(each)) outermost = each;
  return outermost;
}
