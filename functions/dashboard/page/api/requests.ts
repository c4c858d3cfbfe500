import type { LogLine } from '../../../../shared/contracts/job.js';

const TIMEOUT_MS = 15_000;
// The Date header has whole seconds, so a smaller difference says nothing about the clocks.
const NOTICEABLE_SKEW_MS = 3000;
let skewMs = 0;

/** The API answered, and said no. */
export class Refused extends Error {}

/** The time on the server's clock, which is the one that jobs are stamped with. */
export function serverNow(): number {
  return Date.now() + skewMs;
}

async function errorOf(response: Response): Promise<Error> {
  const body = (await response.json().catch(() => undefined)) as { error?: { message: string } } | undefined;
  const message = body?.error?.message ?? `The server answered ${response.status}.`;
  return response.status > 500 ? new Error(message) : new Refused(message);
}

function unreachable(): never {
  throw new Error('The server cannot be reached.');
}

/** Paths are relative, so that a proxy may serve Baton under a prefix. */
async function open(path: string, request: RequestInit): Promise<Response> {
  const response = await fetch(path, request).catch(unreachable);
  const skew = Date.parse(response.headers.get('date') ?? '') - Date.now();
  skewMs = Math.abs(skew) > NOTICEABLE_SKEW_MS ? skew : 0;
  // The server then shows its sign-in page.
  if (response.status === 401) location.reload();
  if (!response.ok) throw await errorOf(response);
  return response;
}

/** Gives the body as text. */
export async function send(method: string, path: string, json?: object): Promise<string> {
  const content = json && { body: JSON.stringify(json), headers: { 'content-type': 'application/json' } };
  const response = await open(path, { method, ...content, signal: AbortSignal.timeout(TIMEOUT_MS) });
  return response.text().catch(unreachable);
}

/** A job's log, or only one node's part of it. */
export interface LogSource {
  jobId: string;
  node: number | undefined;
}

export function logPath({ jobId, node }: LogSource): string {
  return `jobs/${jobId}/logs?follow=false${node === undefined ? '' : `&node=${node}`}`;
}

export async function readLog(source: LogSource, after: number, limit: number): Promise<LogLine[]> {
  const body = await send('GET', `${logPath(source)}&format=json&after=${after}&limit=${limit}`);
  return body
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line) as LogLine);
}

/** The numbers of the lines that hold a text, as the server finds them. A long log may take any time. */
export async function* matchingLines(
  source: LogSource,
  text: string,
  { after, limit }: { after: number; limit: number },
  signal: AbortSignal,
): AsyncGenerator<number[]> {
  const query = new URLSearchParams({ format: 'json', q: text, after: `${after}`, limit: `${limit}` });
  const { body } = await open(`${logPath(source)}&${query}`, { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (;;) {
    const chunk = await reader?.read().catch(unreachable);
    if (!chunk || chunk.done) return;
    const lines = (unfinished + chunk.value).split('\n');
    unfinished = lines.pop() ?? '';
    yield lines.filter(Boolean).map((line) => (JSON.parse(line) as LogLine).line);
  }
}
