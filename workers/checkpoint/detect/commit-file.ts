import { rm } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import { type Found, hasSameStamp, type Listing, look } from '../files/listing.js';

/** BATON_COMMIT_FILE, by which a script says that its output is consistent. */
export class CommitFile {
  constructor(private readonly path: string) {}

  find(): Promise<Found | undefined> {
    return look(dirname(this.path), basename(this.path));
  }

  /** Leaves the file if the script has made it anew since `request` was seen. */
  async answer(request: Found): Promise<void> {
    const now = await this.find();
    if (now && hasSameStamp(now, request)) await rm(this.path, { force: true, recursive: true });
  }
}

/** Something that changed after the request, which therefore no longer vouches for the output. */
export async function changedAfter(
  request: Pick<Found, 'ctimeMs'>,
  listing: Listing,
  mayChange: (path: string) => boolean,
): Promise<Found | undefined> {
  let later: Found | undefined;
  await forEachSliced(listing.values(), (found) => {
    if (found.ctimeMs > request.ctimeMs && !mayChange(found.path)) later = found;
  });
  return later;
}
