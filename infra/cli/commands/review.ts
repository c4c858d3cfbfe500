import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import type { Baton } from '../../../shared/client/baton.js';
import { bodyOf } from '../../../shared/client/exchange.js';
import type { FilePreview, ProjectFile, ProjectListing } from '../../../shared/contracts/review.js';
import { reviewedWorkers, timeLeft } from '../../../shared/contracts/review-words.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { revealed, revealedName } from '../../../shared/runtime/revealed.js';
import { formatBytes, plural } from '../../../shared/runtime/units.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { findJobToReview, JOB_ARGUMENT, listReviews } from '../job-lookup.js';
import { printRequest, readRequest } from '../review-display.js';
import { printTable } from '../table.js';
import { note, print, printJson } from '../terminal.js';

interface Flags {
  raw?: boolean;
  json?: boolean;
}

async function showWaiting(baton: Baton, { json }: Flags): Promise<void> {
  const reviews = await listReviews(baton);
  if (json) return printJson({ reviews });
  if (reviews.length === 0) return note('No job waits for review.');
  printTable(
    ['ID', 'NAME', 'SENT BY', 'WORKER', 'TIME'],
    reviews.map((review) => [
      review.job_id,
      review.name && revealedName(review.name),
      review.submitted_by,
      reviewedWorkers(review),
      timeLeft(review),
    ]),
  );
}

async function listFiles({ connection }: Baton, jobId: string): Promise<ProjectFile[]> {
  const files: ProjectFile[] = [];
  let cursor: string | undefined;
  do {
    const page: ProjectListing = await connection.call('GET', `/jobs/${jobId}/project`, {
      query: { cursor },
    });
    files.push(...page.files);
    cursor = page.next_cursor ?? undefined;
  } while (cursor);
  return files;
}

async function showJob(baton: Baton, jobId: string, { json }: Flags): Promise<void> {
  const request = await readRequest(baton, jobId);
  if (!json) await printRequest(request);
  const files = request.spec.code ? await listFiles(baton, jobId) : [];
  if (json) return printJson({ ...request, files });
  if (!request.spec.code) return;
  print(`\nIts project has ${plural(files.length, 'file')}. Give a file's path after the job to read it.`);
  for (const { path, size, link, executable } of files) {
    const remark = link === null ? (executable ? '  (executable)' : '') : ` -> ${revealedName(link)}`;
    print(`${(link === null ? formatBytes(size) : 'link').padStart(10)}  ${revealedName(path)}${remark}`);
  }
}

async function* revealing(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  // A CRLF may be split between two chunks.
  let carried = '';
  for await (const chunk of chunks) {
    const text = carried + decoder.decode(chunk, { stream: true });
    carried = text.endsWith('\r') ? '\r' : '';
    yield revealed(text.slice(0, text.length - carried.length));
  }
  yield revealed(carried + decoder.decode());
}

async function showFile({ connection }: Baton, jobId: string, path: string, flags: Flags): Promise<void> {
  const [route, call] = [`/jobs/${jobId}/project`, { query: { path } }];
  if (!flags.raw) {
    const preview = await connection.call<FilePreview>('GET', `${route}/preview`, call);
    if (flags.json) return printJson(preview);
    if (preview.text === null)
      throw new UserError(`That is a binary file of ${formatBytes(preview.size)}. --raw prints its bytes.`);
    if (!preview.truncated) return void process.stdout.write(revealed(preview.text));
  }
  const body = bodyOf(await connection.retrying(() => connection.open('GET', `${route}/file`, call)));
  await pipeline(flags.raw ? body : revealing(body), process.stdout, { end: false });
}

export function define(command: Command): void {
  command
    .argument('[job]', `${JOB_ARGUMENT} (default: list the jobs that wait for review)`)
    .argument('[file]', "a file of the job's project, to print")
    .option('--raw', "print the file's exact bytes, without writing out invisible characters")
    .option('--json', 'print JSON');
  addApiFlags(command).action(async (typed: string | undefined, path: string | undefined, flags: Flags) => {
    if (flags.raw && path === undefined) throw new UserError('--raw needs a job and a file of its project.');
    const baton = clientOf(command);
    if (typed === undefined) return showWaiting(baton, flags);
    const { id } = await findJobToReview(baton, typed);
    return path === undefined ? showJob(baton, id, flags) : showFile(baton, id, path, flags);
  });
  addExamples(
    command,
    'baton review                  # what waits for you',
    'baton review k3f9             # its request, and the files of its project',
    'baton review k3f9 train.py',
    'baton approve k3f9',
  );
}
