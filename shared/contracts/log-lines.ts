import type { LogLine } from './job.js';

const TAGS = { stdout: 'o', stderr: 'e', baton: 'b' } as const;
const SOURCES: Record<string, LogLine['source']> = { o: 'stdout', e: 'stderr', b: 'baton' };

/** A line as workers send it: a letter for its source, a space, its text. */
export function encodeLine(source: LogLine['source'], text: string): string {
  return `${TAGS[source]} ${text}\n`;
}

/**
 * Takes apart a line as Redis and the store keep it, without its line break. Its start will do. In an attempt on
 * several nodes, the control plane has put the sender's rank between the letter and the space.
 */
export function decodeLine(encoded: string): Omit<LogLine, 'line'> {
  const source = SOURCES[encoded.charAt(0)] ?? 'stdout';
  const space = encoded.indexOf(' ');
  const node = space > 1 ? Number(encoded.slice(1, space)) : undefined;
  return { source, node, text: encoded.slice(space + 1) };
}

/** Undefined unless the bytes are whole lines that `encodeLine` could have made. */
export function countLines(bytes: Buffer): number | undefined {
  let lines = 0;
  for (let at = 0; at < bytes.length; lines++) {
    const end = bytes.indexOf(0x0a, at);
    if (end < 0 || !SOURCES[String.fromCharCode(bytes[at] ?? 0)] || bytes[at + 1] !== 0x20) return undefined;
    at = end + 1;
  }
  return lines;
}
