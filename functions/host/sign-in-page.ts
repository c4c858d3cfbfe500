import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { ErrorRequestHandler } from 'express';
import { ApiError } from '../api-error.js';

const PAGE = readFileSync(new URL('sign-in.html', import.meta.url), 'utf8');

function inlineSource(tag: 'script' | 'style'): string {
  const content = new RegExp(`<${tag}>(.*)</${tag}>`, 's').exec(PAGE)?.[1] ?? '';
  return `${tag}-src 'sha256-${createHash('sha256').update(content).digest('base64')}'`;
}

const CONTENT_POLICY = [
  "default-src 'none'; connect-src 'self'; img-src data:; form-action 'none'",
  inlineSource('script'),
  inlineSource('style'),
].join('; ');

/** A browser that is refused a page gets the sign-in form in its place, at the same address. */
export const signInPage: ErrorRequestHandler = (error, request, response, next) => {
  const wantsPage = request.method === 'GET' && request.headers.accept?.startsWith('text/html');
  if (!(wantsPage && error instanceof ApiError && error.status === 401)) return next(error);
  response.set({ 'www-authenticate': 'Bearer', 'content-security-policy': CONTENT_POLICY });
  response.status(401).type('html').send(PAGE);
};
