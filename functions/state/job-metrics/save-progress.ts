import { type Reply, scriptBeside } from '../script.js';
import type { Progress } from './read-progress.js';

type Place = Pick<Progress, 'read' | 'folded'>;

interface Step extends Place {
  job_id: string;
  from: Place;
  /** Both as JSON. */
  reader?: string;
  latest?: string;
  /** How long lines that are still unread may wait. */
  pause_ms: number;
  /** Even if no more lines come. */
  look_again: boolean;
}

export const saveProgress = scriptBeside<Step, Reply<'done' | 'overtaken' | 'gone'>>(import.meta.url);
