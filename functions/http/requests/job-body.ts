import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Settings } from '../../../shared/config/settings.js';
import { BatchRequest, JobRequest, type ParsedJobRequest } from '../../../shared/contracts/job-request.js';
import { formatBytes, KIB } from '../../../shared/runtime/units.js';
import { ApiError, badRequest, tooLarge } from '../../api-error.js';
import { checkDependencyCount, configText } from './job-spec.js';
import { InvalidJson, parseJsonPart } from './json-body.js';
import { type Entry, type JsonSize, outlineJson } from './json-outline.js';
import { validate } from './validate.js';

const BODY = 'The body';
// `{"jobs": [` must not count against a job's own nesting.
const ENVELOPE_DEPTH = 2;
// Only training_config_json can nest, and its 128 KiB hold no more than this, with room for the other fields.
const MOST_CONTAINERS = 64 * KIB + 100;
const ENTRIES_CHECKED_AT_ONCE = 1000;
const TEXT_PER_TURN = 256 * KIB;
const JOB_FIELDS = Object.keys(JobRequest.shape);

function oversized(name: string, { maxRequestBytes }: Settings): ApiError {
  return tooLarge(`${name} is larger than ${formatBytes(maxRequestBytes)} (BATON_MAX_REQUEST_SIZE).`);
}

function checkSize(name: string, { leastBytes, containers }: JsonSize, settings: Settings): void {
  if (leastBytes > settings.maxRequestBytes) throw oversized(name, settings);
  if (containers <= MOST_CONTAINERS) return;
  throw badRequest(
    `${name} has more objects and lists than fit in the 128 KiB of training_config_json. Send data as a file.`,
  );
}

/** A long list or object up to its first faulty stretch, or undefined if it has none. */
function untilFault(field: string, value: object): object | undefined {
  const entries: unknown[] = Array.isArray(value) ? value : Object.entries(value);
  const stretch = (start: number, end: number): object =>
    Array.isArray(value)
      ? value.slice(start, end)
      : Object.fromEntries(entries.slice(start, end) as [string, unknown][]);
  if (entries.length <= ENTRIES_CHECKED_AT_ONCE) return undefined;
  for (let start = 0; start < entries.length; start += ENTRIES_CHECKED_AT_ONCE) {
    const end = start + ENTRIES_CHECKED_AT_ONCE;
    if (!JobRequest.safeParse({ [field]: stretch(start, end) }).success) return stretch(0, end);
  }
  return undefined;
}

/** Zod describes every faulty entry, at a kilobyte each. So what is going to be refused is cut short first. */
function withFewFaults(job: unknown): unknown {
  if (typeof job !== 'object' || job === null || Array.isArray(job)) return job;
  const cut = JOB_FIELDS.flatMap((field) => {
    const value = (job as Record<string, unknown>)[field];
    const start = typeof value === 'object' && value !== null && untilFault(field, value);
    return start ? [[field, start]] : [];
  });
  return cut.length > 0 ? { ...job, ...Object.fromEntries(cut) } : job;
}

/** The body of `POST /jobs`. */
export function parseJob(text: string, settings: Settings): ParsedJobRequest {
  checkSize(BODY, outlineJson(text, { what: BODY, maxDepth: settings.maxJsonDepth }).rest, settings);
  const job = parseJsonPart(text, { what: BODY, whole: text, start: 0 });
  return validate(JobRequest, withFewFaults(job), BODY, () => JOB_FIELDS);
}

function parseEntry(text: string, { start, end }: Entry): unknown {
  return parseJsonPart(text.slice(start, end), { what: BODY, whole: text, start });
}

/** The batch with its jobs emptied. Spaces take their place, so that a fault is found where the sender made it. */
function parseEnvelope(text: string, entries: Entry[]): unknown {
  const parts = entries.map(({ start, end }, index) => {
    const empty = text[start] === '{' ? '{}' : '[]';
    return text.slice(entries[index - 1]?.end ?? 0, start) + empty.padEnd(end - start);
  });
  try {
    const emptied = parts.join('') + text.slice(entries.at(-1)?.end ?? 0);
    return parseJsonPart(emptied, { what: BODY, whole: text, start: 0 });
  } catch (error) {
    // A brace or quote that is missing inside a job also upsets all that follows it.
    for (const entry of entries)
      if (error instanceof InvalidJson && entry.start < error.at) parseEntry(text, entry);
    throw error;
  }
}

function parseBatchJob(job: unknown, index: number, count: number, settings: Settings): ParsedJobRequest {
  const request = validate(JobRequest, withFewFaults(job), BODY, () => JOB_FIELDS, ['jobs', index]);
  if (Buffer.byteLength(JSON.stringify(request)) > settings.maxRequestBytes)
    throw oversized(`jobs[${index}]`, settings);
  try {
    checkDependencyCount(request, settings);
    // As text it takes a twentieth of the room while the other jobs are parsed.
    return { ...request, training_config_json: configText(request.training_config_json, settings) };
  } catch (error) {
    if (error instanceof ApiError && count > 1) error.message = `jobs[${index}]: ${error.message}`;
    throw error;
  }
}

/** The body of `POST /jobs/batch`. Jobs are counted and measured first, and then parsed one by one up to the first fault. */
export async function parseBatch(text: string, settings: Settings): Promise<ParsedJobRequest[]> {
  const { maxBatchJobs: most, maxJsonDepth } = settings;
  const tooMany = () => tooLarge(`The batch has more than ${most} jobs (BATON_MAX_BATCH_JOBS). Split it.`);
  const { rest, entries } = outlineJson(text, {
    what: BODY,
    maxDepth: maxJsonDepth + ENVELOPE_DEPTH,
    entries: { most, tooMany },
  });
  checkSize('The body, apart from its jobs,', rest, settings);
  // In a valid envelope the last list is `jobs`: of a field that is given twice, the second counts.
  const isJob = ({ list }: Entry): boolean => list === entries.at(-1)?.list;
  const jobs = entries.filter(isJob);
  for (const [index, job] of jobs.entries()) checkSize(`jobs[${index}]`, job, settings);
  for (const other of entries)
    if (!isJob(other)) checkSize('The body, apart from its jobs,', other, settings);
  validate(BatchRequest, parseEnvelope(text, entries), BODY, () => ['jobs']);

  const requests: ParsedJobRequest[] = [];
  let turnEnd = TEXT_PER_TURN;
  for (const [index, job] of jobs.entries()) {
    requests.push(parseBatchJob(parseEntry(text, job), index, jobs.length, settings));
    if (job.end < turnEnd) continue;
    turnEnd = job.end + TEXT_PER_TURN;
    await nextTurn();
  }
  return requests;
}
