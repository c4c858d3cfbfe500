import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { BadArchive, damaged } from '../../shared/archives/archive.js';
import { codeOf } from '../../shared/runtime/errors.js';
import { KIB } from '../../shared/runtime/units.js';

export interface Decompressor {
  program: string;
  args: string[];
  /** How its files begin, in hexadecimal. */
  magic: RegExp;
}

export const MAGIC_BYTES = 10;
const MOST_COMPLAINT_CHARACTERS = 300;

const DECOMPRESSORS: Decompressor[] = [
  // More threads would each hold a whole block in memory.
  { program: 'xz', args: ['-dc', '--threads=1', '--no-warn'], magic: /^fd377a585a00/ },
  { program: 'bzip2', args: ['-dc'], magic: /^425a683[1-9]314159265359/ },
  // pzstd begins with a skippable frame. Without --long, zstd refuses a window over 128 MiB.
  { program: 'zstd', args: ['-dc', '--long=31'], magic: /^(28b52ffd|5.2a4d18)/ },
];

export function decompressorOf(start: Buffer): Decompressor | undefined {
  return DECOMPRESSORS.find(({ magic }) => magic.test(start.toString('hex')));
}

/** A file's content, from the system's own program. It ends only after that program has exited without an error. */
export async function* decompressed(
  path: string,
  { program, args }: Decompressor,
  { PATH, LD_LIBRARY_PATH }: NodeJS.ProcessEnv,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  // Detached, so that Ctrl-C in the worker's terminal drains the job and does not fail it.
  const child = spawn(program, args, { env: { PATH, LD_LIBRARY_PATH }, detached: true, signal });
  child.on('error', () => {});
  await once(child, 'spawn').catch((error) => {
    if (codeOf(error) !== 'ENOENT') throw error;
    throw new BadArchive(
      `unpacking it needs the program ${program}, which is not on this worker's PATH. ` +
        'Install it there, or submit the job without --unpack',
    );
  });
  const closed = new Promise((resolve) => child.on('close', resolve));
  let complaint = '';
  child.stderr.on('data', (chunk) => {
    complaint = (complaint + chunk).slice(0, MOST_COMPLAINT_CHARACTERS);
  });
  // If this breaks, the program finds its input cut short.
  pipeline(createReadStream(path, { highWaterMark: 256 * KIB }), child.stdin, () => {});
  try {
    yield* child.stdout;
    await closed;
  } finally {
    child.kill('SIGKILL');
  }
  if (child.signalCode)
    throw new BadArchive(`${program} was ended by ${child.signalCode} while it unpacked it`);
  if (child.exitCode !== 0)
    throw damaged(
      complaint
        .trim()
        .split('\n')[0]
        ?.replace(/[;\s]+$/, '') || `${program} failed`,
    );
}
