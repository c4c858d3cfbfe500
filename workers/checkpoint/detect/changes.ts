import { forEachSliced } from '../../../shared/runtime/loops.js';
import { type Found, isUnchanged, type Listing } from '../files/listing.js';

export interface Changes {
  /** New or altered. */
  written: Found[];
  removed: Found[];
}

export async function changesBetween(before: Listing, now: Listing): Promise<Changes> {
  const changes: Changes = { written: [], removed: [] };
  let kept = 0;
  await forEachSliced(now.values(), (found) => {
    const old = before.get(found.path);
    if (old) kept += 1;
    if (!isUnchanged(old, found)) changes.written.push(found);
  });
  await forEachSliced(kept < before.size ? before.values() : [], (found) => {
    if (!now.has(found.path)) changes.removed.push(found);
  });
  return changes;
}

/** Whether it is something that a checkpoint would be worth taking for. */
export function isContent({ type }: Found): boolean {
  return type === 'file' || type === 'symlink';
}

export function holdsContent(listing: Listing): boolean {
  for (const found of listing.values()) if (isContent(found)) return true;
  return false;
}
