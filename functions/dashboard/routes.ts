import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { WORKER_ROLES } from '../../shared/contracts/states.js';
import { ApiError, quoted } from '../api-error.js';
import { type HttpResult, route } from '../route.js';

// The page shows users' text. Should any of it ever pass for markup, it could still run and fetch nothing.
const CONTENT_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const ASSET_TYPES = new Map([
  ['bundle.js', 'text/javascript'],
  ['bundle.css', 'text/css'],
  ['icon.svg', 'image/svg+xml'],
]);

async function builtFile(name: string, type: string): Promise<HttpResult> {
  return {
    status: 200,
    headers: { 'content-type': `${type}; charset=utf-8`, 'content-security-policy': CONTENT_POLICY },
    stream: [await readFile(new URL(`page/${name}`, import.meta.url))],
  };
}

export const dashboardPage = route({
  method: 'get',
  path: '/',
  summary: 'The dashboard',
  roles: ['user', ...WORKER_ROLES],
  responses: { 200: ['text/html'] },
  handle: () => builtFile('index.html', 'text/html'),
});

export const dashboardAsset = route({
  method: 'get',
  path: '/assets/{file}',
  summary: "The dashboard's script, styles and icon",
  roles: ['user', ...WORKER_ROLES],
  parameters: { file: z.enum([...ASSET_TYPES.keys()]) },
  responses: { 200: [...ASSET_TYPES.values()] },
  async handle({ params: { file = '' } }) {
    const type = ASSET_TYPES.get(file);
    if (!type) throw new ApiError(404, 'route_not_found', `The dashboard has no file ${quoted(file)}.`);
    return builtFile(file, type);
  },
});
