import { type Reply, scriptBeside } from '../script.js';
import type { Progress } from './read-progress.js';

type Place = Pick<Progress, 'read' | 'folded'>;

interface Step extends Place {
  job_id: string;
  from: Place;
  /** Both as JSON. */
  reader?: string;
  latest?: string;
  /** It left lines unread that were there when it began. Lines that came since wait for others to join them. */
  is_behind: boolean;
  /** Even if no more lines come. */
  look_again: boolean;
}

export const saveProgress = scriptBeside<Step, Reply<'done' | 'overtaken' | 'gone'>>(import.meta.url);
