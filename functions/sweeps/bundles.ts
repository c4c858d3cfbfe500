import { messageOf, Outage } from '../../shared/runtime/errors.js';
import { unbundle } from '../changes/unbundling.js';
import type { Deps } from '../deps.js';
import { readBundle } from '../state/records/bundles.js';
import { forgetBundle } from '../state/submissions/forget-bundle.js';
import { takeBundle } from '../state/submissions/take-bundle.js';

/** Replaces the bundles of accepted batches with an object for each job. */
export async function dissolveBundles(deps: Deps): Promise<Record<string, number>> {
  const { redis, store, log, closing } = deps;
  let bundles = 0;
  while (!closing.aborted) {
    const { key } = await takeBundle(redis, {});
    if (!key) break;
    try {
      await unbundle(deps, (await readBundle(store, key)) ?? []);
      await store.delete([key]);
      await forgetBundle(redis, { key });
      bundles++;
    } catch (error) {
      if (error instanceof Outage) throw error;
      // It falls due again, and its jobs run meanwhile.
      log.warn({ key, cause: messageOf(error) }, 'a bundle of submissions cannot be dissolved yet');
      break;
    }
  }
  return { bundles };
}
