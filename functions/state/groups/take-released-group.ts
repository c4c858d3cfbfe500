import { scriptBeside } from '../script.js';

export interface ReleasedGroup {
  name: string;
  owner?: string;
  discard_results: boolean;
  released_at: number;
  queue_cancelled?: boolean;
}

export const takeReleasedGroup = scriptBeside<object, { lease?: ReleasedGroup }>(import.meta.url);
