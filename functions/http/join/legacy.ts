import { ApiError } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { Caller, Route } from '../../route.js';

/** Redis and the whole store are open to a worker's token only for the sake of the first release. */
export function requireLegacyJoin({ role }: Caller, { settings }: Deps): void {
  if (role === 'admin' || settings.legacyJoin) return;
  throw new ApiError(
    403,
    'forbidden',
    'BATON_LEGACY_JOIN is off, so workers of the first release cannot join. Upgrade this one.',
  );
}

export function whileLegacyJoin(route: Route): Route {
  return {
    ...route,
    async handle(input, deps) {
      requireLegacyJoin(input.caller, deps);
      return route.handle(input, deps);
    },
  };
}
