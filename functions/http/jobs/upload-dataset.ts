import { Readable } from 'node:stream';
import { z } from 'zod';
import { randomToken } from '../../../shared/contracts/ids.js';
import { Job } from '../../../shared/contracts/job.js';
import type { StoredFile } from '../../../shared/contracts/submission.js';
import { layout } from '../../../shared/storage/layout.js';
import { type ApiError, conflict } from '../../api-error.js';
import { changeAndRecord } from '../../changes/job-changes.js';
import type { Deps } from '../../deps.js';
import { route } from '../../route.js';
import { noteUpload } from '../../state/jobs/note-upload.js';
import { readSubmission } from '../../state/records/job-records.js';
import { limitedBody } from '../requests/limited-body.js';
import { filenameParameter } from '../requests/query.js';
import { answerWithChanged } from './changed-job.js';
import { findJob } from './find-job.js';

function notWaiting(): ApiError {
  return conflict(
    'not_awaiting_dataset',
    'The job is not waiting for a dataset. Only a queued job with dataset_type object_store does, once.',
  );
}

/** Passes the chunks on, counts them, and renews the job's deadline while they arrive. */
async function* renewing(
  chunks: AsyncIterable<Buffer>,
  file: StoredFile,
  jobId: string,
  deps: Deps,
): AsyncGenerator<Buffer> {
  const everyMs = Math.min(1000, deps.settings.uploadTimeoutMs / 10);
  let renewedAt = Number.NEGATIVE_INFINITY;
  let wanted = true;
  for await (const chunk of chunks) {
    if (!wanted) throw notWaiting();
    if (performance.now() - renewedAt >= everyMs) {
      renewedAt = performance.now();
      // An outage of Redis expires nothing, so it need not hold up the upload either.
      noteUpload(deps.redis, { job_id: jobId }).then(
        ({ status }) => {
          wanted &&= status === 'done';
        },
        () => {},
      );
    }
    file.bytes += chunk.length;
    yield chunk;
  }
}

export const uploadDataset = route({
  method: 'post',
  path: '/jobs/{id}/upload',
  summary: "Upload a job's dataset as the raw body",
  roles: ['user'],
  query: z.object({ filename: filenameParameter.optional() }),
  body: 'binary',
  responses: { 200: Job },
  async handle(input, deps) {
    const { job_id, state, awaiting_dataset } = await findJob(input, deps);
    if (state !== 'QUEUED' || !awaiting_dataset) throw notWaiting();
    const chunks = limitedBody(input, {
      bytes: deps.settings.maxDatasetBytes,
      variable: 'BATON_MAX_DATASET_SIZE',
    });
    // Reading this also shows, before a byte is taken, that the store is there.
    const { spec } = await readSubmission(deps.store, job_id, input.signal);
    const filename = input.query.filename ?? filenameParameter.safeParse(spec.dataset?.ref).data ?? 'dataset';

    const file: StoredFile = { key: layout.upload(job_id, randomToken()), filename, bytes: 0 };
    const sizeHint = Number(input.headers['content-length']) || undefined;
    await deps.store.put(
      file.key,
      Readable.from(renewing(chunks, file, job_id, deps), { objectMode: false }),
      { sizeHint },
    );
    const reply = await changeAndRecord(deps, job_id, () =>
      noteUpload(deps.redis, { job_id, dataset: JSON.stringify(file) }),
    );
    if (reply.status !== 'done') throw notWaiting();
    return answerWithChanged(deps, job_id, 200);
  },
});
