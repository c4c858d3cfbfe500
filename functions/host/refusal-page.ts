import type { ErrorRequestHandler } from 'express';
import { Outage } from '../../shared/runtime/errors.js';
import { ApiError } from '../api-error.js';
import { BOARD_PATH } from './bull-board.js';

const STYLE = 'max-width: 34rem; margin: 20vh auto; padding: 0 1rem; font: 15px / 1.5 system-ui, sans-serif';
const RELOAD = '<meta http-equiv="refresh" content="3">';

function escaped(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function pageOf(title: string, sentence: string, head = ''): string {
  return `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width, initial-scale=1">${head}<link rel="icon" href="data:,">
<title>${title}</title><main style="${STYLE}"><h1 style="font-size: 1.3rem">${title}</h1>
<p>${escaped(sentence)}</p><p><a href="/">Go to the dashboard</a></p></main></html>`;
}

/** A browser that cannot be shown the dashboard or Bull Board gets a sentence that says why, and not JSON. */
export const refusalPage: ErrorRequestHandler = (error, { method, path, headers }, response, next) => {
  const isPage = path === '/' || path.startsWith(BOARD_PATH);
  if (!(isPage && method === 'GET' && headers.accept?.startsWith('text/html'))) return next(error);
  const send = (status: number, page: string): void => {
    response.set('content-security-policy', "default-src 'none'; style-src 'unsafe-inline'; img-src data:");
    response.status(status).type('html').send(page);
  };
  if (error instanceof Outage) {
    const sentence = `${error.message}. This page keeps trying.`;
    return send(503, pageOf('This page cannot be shown now', sentence, RELOAD));
  }
  if (!(error instanceof ApiError && error.code === 'forbidden')) return next(error);
  const sentence = `${error.message} To use another token, sign out in the dashboard.`;
  send(403, pageOf('Only an admin can see the queues', sentence));
};
