import type { Found, Listing } from '../files/listing.js';
import { type Format, inspect } from './file-formats.js';
import { likelihoodOfSave, UNLIKELY } from './save-names.js';
import { seriesOf } from './series.js';

/** A zip is not among them: torch.save and numpy.savez write its end record even when they fail half-way. */
const SHOW_THEIR_LENGTH: Format[] = ['npy', 'safetensors', 'json', 'sqlite'];
// Two saves of one model differ by a few bytes, and by a little more when compressed.
const LEAST_SHARE = 0.99;
const SLACK_BYTES = 64;

export function earlierVersionOf({ path }: Found, before: Listing): Found | undefined {
  if (before.has(path)) return before.get(path);
  const series = seriesOf(path);
  if (series === path) return undefined;
  const extension = series.slice(series.lastIndexOf('#') + 1);
  return [...before.values()]
    .filter((found) => found.path.endsWith(extension) && seriesOf(found.path) === series)
    .sort((a, b) => b.mtimeUs - a.mtimeUs)[0];
}

/** Whether a file of a save is shorter than it was in the checkpoint `before`, with nothing to show that it is whole. */
export async function hasShrunk(folder: string, found: Found, before: Listing): Promise<boolean> {
  if (likelihoodOfSave(found.path) === UNLIKELY) return false;
  if (found.size >= LEAST_SHARE * (earlierVersionOf(found, before)?.size ?? 0) - SLACK_BYTES) return false;
  const inspection = await inspect(folder, found);
  return !inspection || inspection.lacksEnd || !SHOW_THEIR_LENGTH.includes(inspection.format);
}
