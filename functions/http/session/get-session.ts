import { Session } from '../../../shared/contracts/access.js';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import type { Deps } from '../../deps.js';
import { type Caller, route } from '../../route.js';

export function sessionOf({ role, name }: Caller, { settings }: Deps): Session {
  return { authentication: settings.adminToken !== undefined, role, name };
}

export const getSession = route({
  method: 'get',
  path: '/session',
  summary: 'Who the caller is',
  roles: ['user', ...WORKER_ROLES],
  responses: { 200: Session },
  handle: async ({ caller }, deps) => ({ status: 200, json: sessionOf(caller, deps) }),
});
