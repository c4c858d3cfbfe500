import { z } from 'zod';
import { Session } from '../../../shared/contracts/access.js';
import { identify } from '../../access/identify.js';
import { signInCookie } from '../../access/session-cookie.js';
import { route } from '../../route.js';
import { readSmallJson } from '../requests/small-json.js';
import { sessionOf } from './get-session.js';

const SignIn = z.object({ token: z.string('must be text').trim().default('') });

export const signIn = route({
  method: 'post',
  path: '/session',
  summary: "Exchange the token in the body for a browser's cookie",
  roles: 'anyone',
  body: SignIn,
  responses: { 200: Session },
  async handle(input, deps) {
    const caller = await identify((await readSmallJson(input, deps, SignIn)).token, deps);
    const json = sessionOf(caller, deps);
    if (!json.authentication) return { status: 200, json };
    return { status: 200, headers: { 'set-cookie': await signInCookie(caller, input.headers, deps) }, json };
  },
});
