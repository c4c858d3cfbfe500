import { excludedBy, type PathTest } from '../files/exclude.js';

/** The folder in the output that holds the saves of auto_resume. Its layout is in frameworks/.../records.py. */
export const AUTO_SAVES_FOLDER = '_baton';
const BEING_WRITTEN = /^_baton\/[^/]+\/(draft|call\.json\.new)$/;

export interface ExcludingSpec {
  checkpoint_exclude: string[];
  auto_resume?: boolean;
}

export function isAutoSave(path: string): boolean {
  return `${path}/`.startsWith(`${AUTO_SAVES_FOLDER}/`);
}

/** What a job's checkpoints leave out. A user's `*.pt` must not take the weights out of a save of auto_resume. */
export function leftOutOf({ checkpoint_exclude, auto_resume }: ExcludingSpec): PathTest {
  if (!auto_resume) return excludedBy(checkpoint_exclude);
  const matches = excludedBy([...checkpoint_exclude, '__pycache__']);
  return (path) => (isAutoSave(path) ? BEING_WRITTEN.test(path) : matches(path));
}
