import { Parser } from 'tar';
import { sha256Hex } from '../../shared/contracts/ids.js';
import type { Job, LogLine } from '../../shared/contracts/job.js';
import { hasEnded } from '../../shared/contracts/states.js';
import type { Api } from '../support/api.js';

// Reads all that a user can see through the API, in a form that can be compared between two releases.

/** Each entry of a checkpoint's archive, as its type, its mode, and its link or the hash of its bytes. */
export async function entriesOf(api: Api, id: string, checkpoint: string): Promise<Record<string, string>> {
  const response = await api.ok('GET', `/jobs/${id}/artifact?checkpoint=${checkpoint}`);
  const archive = Buffer.from(await response.arrayBuffer());
  const entries: Promise<string[]>[] = [];
  const parser = new Parser({
    onReadEntry(entry) {
      const { path, type, mode, linkpath } = entry;
      entries.push(entry.concat().then((bytes) => [path, `${type} ${mode} ${linkpath || sha256Hex(bytes)}`]));
    },
  });
  await new Promise((resolve, reject) => parser.on('end', resolve).on('error', reject).end(archive));
  return Object.fromEntries(await Promise.all(entries));
}

/** Leaves out what may differ although nothing was lost. */
function comparable(job: Job) {
  return {
    ...job,
    // It grows with the clock.
    checkpoint_age_seconds: job.checkpoint_age_seconds !== null,
    // It is worded anew for each answer, so only the labels and jobs that it names count.
    waiting_reason: job.waiting_reason && [
      ...new Set(job.waiting_reason.match(/\bonly_\w+/g)),
      ...job.depends_on.filter((id) => job.waiting_reason?.includes(id)),
    ],
    // A rebuild links unfinished jobs to their dependencies again, which counts as a change.
    updated_at: hasEnded(job.state) ? job.updated_at : null,
  };
}

/** A later release may add fields to `shown` and lines of its own to `log`, but nothing to `content`. */
export async function readJob(api: Api, id: string) {
  const { log_lines, ...job } = comparable(await api.job(id));
  const checkpoints = await api.checkpoints(id);
  const { spec } = await api.json<{ spec: object }>('GET', `/jobs/${id}/request`);
  const json = await (await api.ok('GET', `/jobs/${id}/logs?follow=false&format=json`)).text();
  const lines: LogLine[] = json.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
  const artifacts = await Promise.all(checkpoints.map((checkpoint) => entriesOf(api, id, checkpoint.id)));
  return {
    shown: { job, checkpoints, spec },
    log: { count: log_lines, lines, text: await api.logs(id) },
    content: { result: job.result, artifacts },
  };
}
export type JobReading = Awaited<ReturnType<typeof readJob>>;

export async function readLists(admin: Api, user: Api) {
  const idsAt = async (path: string) =>
    (await user.json<{ jobs: Job[] }>('GET', path)).jobs.map((job) => job.job_id);
  return {
    all: await idsAt('/jobs'),
    failed: await idsAt('/jobs?state=FAILED'),
    found: await idsAt('/jobs?q=crash'),
    members: await idsAt('/jobs?group=sweep'),
    group: await user.json('GET', '/groups/sweep'),
    session: await user.json('GET', '/session'),
    tokens: await admin.json('GET', '/tokens'),
  };
}
