import { decodeManifest } from '../../../shared/checkpoint/decode-manifest.js';
import { checkpointIdOf } from '../../../shared/contracts/ids.js';
import { rankOfPack } from '../../../shared/contracts/members.js';
import { BadFormat, decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import {
  MOST_STORED_RESULT_BYTES,
  RESULT_FORMAT,
  StoredResult,
} from '../../../shared/contracts/stored-result.js';
import type { Assignment } from '../../../shared/protocol/task.js';
import { formatBytes, MIB } from '../../../shared/runtime/units.js';
import { layout } from '../../../shared/storage/layout.js';
import { StoreRefused } from '../../../shared/storage/store.js';

const CHECKPOINT_FILE = /-([1-9]\d{0,9})\/(manifest\.json|pack-[1-9]\d{0,8}\.(?:zip|json))$/;
// Readers hold these in memory whole.
const MOST_MANIFEST_BYTES = 128 * MIB;
const MOST_INDEX_BYTES = 16 * MIB;

/** An object that an attempt may write. */
export interface Target {
  jobId: string;
  /** Of the member that writes it. */
  rank: number;
  key: string;
  /** The prefix under which its pieces wait. */
  parts: string;
  /** Only an object without this limit may go straight to S3, where the control plane does not see it. */
  mostBytes?: number;
  /** Throws BadFormat or NewerFormat if this content must not become visible. */
  check?: (content: AsyncIterable<Buffer>) => Promise<void>;
}

async function checkResult(content: AsyncIterable<Buffer>): Promise<void> {
  const chunks: Buffer[] = [];
  for await (const chunk of content) chunks.push(chunk);
  decodeStoredJson(StoredResult, RESULT_FORMAT, 'the result', Buffer.concat(chunks));
}

/** The format itself keeps a manifest to its job's packs: it names them by keys below the job's checkpoints. */
async function checkManifest(content: AsyncIterable<Buffer>, jobId: string, id: string): Promise<void> {
  const manifest = await decodeManifest(content);
  if (manifest.job_id !== jobId || manifest.id !== id)
    throw new BadFormat('the manifest is that of another checkpoint');
}

/**
 * Throws StoreRefused unless the key is that of one of this member's packs in one of the attempt's checkpoints. Rank 0
 * may also write their manifests, and the result.
 */
export function targetOf({ job_id: jobId, fence, rank }: Assignment, key: string): Target {
  if (rank === 0 && key === layout.result(jobId, fence)) {
    const parts = layout.partsOf(jobId, fence, 'result.json');
    return { jobId, rank, key, parts, mostBytes: MOST_STORED_RESULT_BYTES, check: checkResult };
  }
  const [, number, file] = CHECKPOINT_FILE.exec(key) ?? [];
  const id = checkpointIdOf(fence, Number(number));
  if (!file || key !== layout.checkpoint(jobId, id) + file || rankOfPack(file) !== rank)
    throw new StoreRefused(`this attempt may not write ${JSON.stringify(key)}`);
  const target = { jobId, rank, key, parts: layout.partsOf(jobId, id, file) };
  if (file.endsWith('.zip')) return target;
  if (file !== 'manifest.json') return { ...target, mostBytes: MOST_INDEX_BYTES };
  return { ...target, mostBytes: MOST_MANIFEST_BYTES, check: (content) => checkManifest(content, jobId, id) };
}

export function requireRoom({ key, mostBytes }: Target, bytes: number): void {
  if (mostBytes !== undefined && bytes > mostBytes)
    throw new StoreRefused(
      `${key} is larger than the ${formatBytes(mostBytes)} that a joined worker may store`,
    );
}
