import { type Reply, scriptBeside } from '../script.js';
import type { CollectionStart } from './begin-collection.js';

export const claimBlob = scriptBeside<
  {
    sha256: string;
    claim: string;
    start: CollectionStart;
    grace_ms: number;
    /** The time in the key of its newest name, or 0. */
    named_at: number;
    dry_run: boolean;
  },
  Reply<'done' | 'wanted' | 'interrupted'>
>(import.meta.url);
