import { type Reply, scriptBeside } from '../script.js';
import type { ReleasedGroup } from './take-released-group.js';

export const advanceRelease = scriptBeside<ReleasedGroup & { results_freed: boolean }, Reply<'done'>>(
  import.meta.url,
);
