import { constants } from 'node:fs';
import { open, realpath } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { codeOf, messageOf } from '../../shared/runtime/errors.js';
import { decodeTypedText } from '../../shared/runtime/typed-text.js';
import { KIB } from '../../shared/runtime/units.js';
import { parsePythonJson } from '../checkpoint/files/python-json.js';

const LARGEST_RESULT_BYTES = 64 * KIB;

interface ResultReading {
  jobDir: string;
  outputDir: string;
  maxDepth: number;
  masked(text: string): string;
  warn(text: string): void;
}

/** No link is followed, because the worker can read files that a sandboxed script cannot. */
async function readResultFile({ jobDir, outputDir }: ResultReading): Promise<Buffer> {
  const folder = join(await realpath(jobDir), relative(jobDir, outputDir));
  if ((await realpath(outputDir)) !== folder) throw new Error('the output folder is a link');
  const file = await open(
    join(folder, 'result.json'),
    constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK,
  );
  try {
    const stats = await file.stat();
    if (!stats.isFile()) throw new Error('it is not a regular file');
    if (stats.size > LARGEST_RESULT_BYTES) throw new Error('it is larger than 64 KiB');
    return await file.readFile();
  } finally {
    await file.close();
  }
}

function withoutSecrets(value: unknown, reading: ResultReading, depth: number): unknown {
  if (typeof value === 'string') return reading.masked(value);
  if (typeof value !== 'object' || value === null) return value;
  if (depth >= reading.maxDepth) throw new Error(`it is nested more than ${reading.maxDepth} deep`);
  const inner = (item: unknown): unknown => withoutSecrets(item, reading, depth + 1);
  if (Array.isArray(value)) return value.map(inner);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [reading.masked(key), inner(item)]));
}

/** The value in the output's result.json, or null. A bad file is a warning: the training itself went well. */
export async function readResultValue(reading: ResultReading): Promise<unknown> {
  try {
    const text = decodeTypedText(await readResultFile(reading));
    return withoutSecrets(parsePythonJson(text), reading, 0);
  } catch (error) {
    const why =
      error instanceof SyntaxError
        ? 'it is not valid JSON'
        : codeOf(error) === 'ELOOP'
          ? 'it is a link'
          : messageOf(error);
    if (codeOf(error) !== 'ENOENT')
      reading.warn(`result.json is in the artifact, but is not shown as the result: ${why}.`);
    return null;
  }
}
