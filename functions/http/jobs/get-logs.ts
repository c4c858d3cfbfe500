import { z } from 'zod';
import { nodePrefix } from '../../../shared/contracts/job-words.js';
import { Doorbell, outlastOutage } from '../../../shared/runtime/waiting.js';
import type { Deps } from '../../deps.js';
import { type LineFormat, LogReader, logSoFar } from '../../logs/log-reader.js';
import { route } from '../../route.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';
import { textParameter, truthParameter, wholeParameter } from '../requests/query.js';
import { validate } from '../requests/validate.js';
import { startOfTail } from '../views/log-tail.js';
import { findJob } from './find-job.js';
import { noSuchNode } from './no-such-node.js';

// Proxies close a stream that stays silent.
const KEEP_OPEN_MS = 10_000;

const FORMATS: Record<'text' | 'json', LineFormat> = {
  text: { start: ({ node }) => nodePrefix(node), text: (part) => part, end: '\n' },
  json: {
    start: ({ line, source, node }) =>
      `{"line":${line},"source":"${source}",${node === undefined ? '' : `"node":${node},`}"text":"`,
    text: (part) => JSON.stringify(part).slice(1, -1),
    end: '"}\n',
  },
};

function asEvents({ start, text, end }: LineFormat): LineFormat {
  return { start: (head) => `id: ${head.line}\ndata: ${start(head)}`, text, end: `${end}\n` };
}

async function* follow(
  job: LiveJob,
  reader: LogReader,
  deps: Deps,
  signal: AbortSignal,
): AsyncGenerator<string | Buffer> {
  const bell = new Doorbell();
  const stopListening = deps.wakeUps.onJob(job.job_id, bell.ring);
  let [state, spokeAt] = [job.state, performance.now()];
  try {
    yield ':\n\n';
    for (;;) {
      const page = await outlastOutage(() => reader.next(signal), signal);
      state = page?.state ?? state;
      if (page && (page.output.length > 0 || (page.caughtUp && performance.now() - spokeAt > KEEP_OPEN_MS))) {
        spokeAt = performance.now();
        yield page.output.length > 0 ? page.output : ':\n\n';
      }
      if (!page || (page.caughtUp && !page.open)) break;
      if (page.caughtUp) await bell.wait(1000, signal);
    }
    yield `event: done\ndata: ${state}\n\n`;
  } finally {
    stopListening();
    reader.close();
  }
}

async function startOf(
  { job_id: jobId, log_lines: lines = 0 }: LiveJob,
  { tail: count = lines, node }: { tail: number | undefined; node: number | undefined },
  deps: Deps,
  signal: AbortSignal,
): Promise<number> {
  if (node === undefined) return Math.max(0, lines - count);
  return startOfTail(deps, { jobId, lines, node, count }, signal);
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
    before: wholeParameter(1).describe('With follow=false: end before the line with this number').optional(),
    limit: wholeParameter(1).describe('With follow=false: at most this many lines').optional(),
    node: wholeParameter(0)
      .describe('Only the lines of this node. tail and limit then count those')
      .optional(),
    q: textParameter
      .describe('Only the lines that hold this text, in any case and colours aside. limit then counts those')
      .optional(),
    format: z
      .enum(['text', 'json'], 'must be text or json')
      .describe('json gives each line with its number, source and node')
      .default('text'),
  }),
  responses: { 200: ['text/event-stream', 'text/plain', 'application/x-ndjson'] },
  async handle(input, deps) {
    const { query, signal } = input;
    const job = await findJob(input, deps);
    const resumedAfter = validate(
      wholeParameter(0).optional(),
      input.headers['last-event-id'] || undefined,
      'Last-Event-ID',
    );
    const nodes = job.needs.nodes ?? 1;
    if (query.node && query.node >= nodes) throw noSuchNode(`Job ${job.job_id}`, nodes, query.node);
    const node = nodes > 1 ? query.node : undefined;
    const after =
      resumedAfter ?? query.after ?? (await startOf(job, { tail: query.tail, node }, deps, signal));
    const format = FORMATS[query.format];
    const search = query.q || undefined;

    if (query.follow) {
      const headers = { 'content-type': 'text/event-stream; charset=utf-8', 'x-accel-buffering': 'no' };
      const reader = new LogReader(deps, job.job_id, asEvents(format), { after, node, search });
      return { status: 200, headers, stream: follow(job, reader, deps, signal) };
    }
    const headers = {
      'content-type': query.format === 'json' ? 'application/x-ndjson' : 'text/plain; charset=utf-8',
    };
    const lastLine = Math.min(job.log_lines ?? 0, (query.before ?? Number.POSITIVE_INFINITY) - 1);
    const range = { after, lastLine, node, search, limit: query.limit };
    return { status: 200, headers, stream: logSoFar(new LogReader(deps, job.job_id, format, range), signal) };
  },
});
