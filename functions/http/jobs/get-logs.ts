import { z } from 'zod';
import type { LogLine } from '../../../shared/contracts/job.js';
import { Doorbell, outlastOutage } from '../../../shared/runtime/waiting.js';
import type { LiveJob } from '../../../shared/state/jobs/read-jobs.js';
import type { Deps } from '../../deps.js';
import { truthParameter, wholeParameter } from '../requests/query.js';
import { validate } from '../requests/validate.js';
import { route } from '../route.js';
import { LogReader } from '../views/log-reader.js';
import { findJob } from './find-job.js';

type Format = (line: LogLine) => string;

// Proxies close a stream that stays silent.
const KEEP_OPEN_MS = 10_000;

async function* logSoFar(
  reader: LogReader,
  lastLine: number,
  format: Format,
  signal: AbortSignal,
): AsyncGenerator<string> {
  while (reader.after < lastLine) {
    const page = await reader.next(signal);
    const lines = page?.lines.filter(({ line }, index) => line <= lastLine || index === 0) ?? [];
    yield lines.map((line) => `${format(line)}\n`).join('');
    if (!page || page.caughtUp) return;
  }
}

async function* follow(
  job: LiveJob,
  reader: LogReader,
  format: Format,
  deps: Deps,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const bell = new Doorbell();
  const stopListening = deps.notices.onJob(job.job_id, bell.ring);
  let [state, spokeAt] = [job.state, performance.now()];
  try {
    yield ':\n\n';
    for (;;) {
      const page = await outlastOutage(() => reader.next(signal), signal);
      state = page?.state ?? state;
      if (page && (page.lines.length > 0 || performance.now() - spokeAt > KEEP_OPEN_MS)) {
        spokeAt = performance.now();
        yield page.lines.map((line) => `id: ${line.line}\ndata: ${format(line)}\n\n`).join('') || ':\n\n';
      }
      if (!page || (page.caughtUp && !page.open)) break;
      if (page.caughtUp) await bell.wait(1000, signal);
    }
    yield `event: done\ndata: ${state}\n\n`;
  } finally {
    stopListening();
  }
}

export const getLogs = route({
  method: 'get',
  path: '/jobs/{id}/logs',
  summary: "Follow a job's log as server-sent events, or read it so far. Last-Event-ID resumes a stream.",
  roles: ['user'],
  parameters: { 'Last-Event-ID': wholeParameter(0).describe('The same as after').optional() },
  query: z.object({
    follow: truthParameter.default(true),
    tail: wholeParameter(0).describe('Start this many lines from the end').optional(),
    after: wholeParameter(0).describe('Start after the line with this number').optional(),
    limit: wholeParameter(1).describe('With follow=false: at most this many lines').optional(),
    format: z
      .enum(['text', 'json'], 'must be text or json')
      .describe('json gives each line with its number and source')
      .default('text'),
  }),
  responses: { 200: ['text/event-stream', 'text/plain', 'application/x-ndjson'] },
  async handle(input, deps) {
    const { query, signal } = input;
    const job = await findJob(input, deps);
    const lines = job.log_lines ?? 0;
    const resumedAfter = validate(
      wholeParameter(0).optional(),
      input.headers['last-event-id'] || undefined,
      'Last-Event-ID',
    );
    const after = resumedAfter ?? query.after ?? Math.max(0, lines - (query.tail ?? lines));
    const reader = new LogReader(deps, job.job_id, after);
    const format: Format = query.format === 'json' ? (line) => JSON.stringify(line) : (line) => line.text;

    if (query.follow) {
      const headers = { 'content-type': 'text/event-stream; charset=utf-8', 'x-accel-buffering': 'no' };
      return { status: 200, headers, stream: follow(job, reader, format, deps, signal) };
    }
    const headers = {
      'content-type': query.format === 'json' ? 'application/x-ndjson' : 'text/plain; charset=utf-8',
    };
    return {
      status: 200,
      headers,
      stream: logSoFar(reader, Math.min(lines, after + (query.limit ?? lines)), format, signal),
    };
  },
});
