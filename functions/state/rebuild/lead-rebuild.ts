import { type Reply, scriptBeside } from '../script.js';
import type { Phase } from './read-phase.js';

export const leadRebuild = scriptBeside<
  { leader: string; generation?: string; phase?: Phase; store_ids?: string[] },
  | Reply<'done', { generation: string; phase: Phase; was_ready: boolean; pace_ms: number }>
  | Reply<'not_leader'>
>(import.meta.url);
