import { createHash, randomBytes } from 'node:crypto';

const LETTERS = 'abcdefghjkmnpqrstvwxyz';
const ALPHABET = `0123456789${LETTERS}`;

export const JOB_ID = /^[a-z][0-9a-z]{13}$/;
export const WORKER_ID = /^[A-Za-z0-9][\w.-]{0,62}$/;
/** An attempt's epoch and a random token. */
export const FENCE = /^\d+-[0-9a-f]{12}$/;
/** The fence of the attempt that wrote it, and its number within that attempt. */
export const CHECKPOINT_ID = /^(\d+-[0-9a-f]{12})-(\d+)$/;

export function randomToken(): string {
  return randomBytes(6).toString('hex');
}

export function sha256Hex(text: string | Buffer): string {
  return createHash('sha256').update(text).digest('hex');
}

/** Derived from the submission's random id, so that a repeated submission names the same jobs. */
export function jobIdOf(submissionId: string, index: number): string {
  const [first = 0, ...rest] = createHash('sha256')
    .update(`${submissionId}/${index}`)
    .digest()
    .subarray(0, 14);
  // A letter comes first, so that no YAML file or spreadsheet takes an id for a number.
  return LETTERS[first % LETTERS.length] + rest.map((byte) => ALPHABET[byte % ALPHABET.length]).join('');
}

export function checkpointIdOf(fence: string, number: number): string {
  return `${fence}-${number}`;
}

export function parseCheckpointId(id: string): { fence: string; number: number } | null {
  const [, fence, number] = CHECKPOINT_ID.exec(id) ?? [];
  return fence ? { fence, number: Number(number) } : null;
}

export function epochOf(fence: string): number {
  return Number.parseInt(fence, 10);
}
