import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { signOutCookie } from '../../access/session-cookie.js';
import { route } from '../../route.js';

export const signOut = route({
  method: 'delete',
  path: '/session',
  summary: "Remove the browser's cookie",
  roles: ['user', ...WORKER_ROLES],
  responses: { 204: null },
  handle: async ({ headers }, deps) => ({
    status: 204,
    headers: { 'set-cookie': signOutCookie(headers, deps) },
  }),
});
