import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { CHANNEL_HEADER, EPOCH_HEADER } from '../../../shared/channel/frames.js';
import { WAY_IN } from '../../../shared/contracts/abilities.js';
import { ChannelRequest } from '../../../shared/contracts/channel.js';
import type { AttemptState } from '../../../shared/contracts/job-state.js';
import { KIB } from '../../../shared/runtime/units.js';
import { pause } from '../../../shared/runtime/waiting.js';
import { type ApiError, conflict } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import { type HttpInput, route } from '../../route.js';
import { channelRelay } from '../../state/channel-relay.js';
import { readWorker } from '../../state/fleet/read-workers.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';
import { tellOfChannel } from '../../state/wake-ups.js';
import { findJob } from '../jobs/find-job.js';
import { noSuchNode } from '../jobs/no-such-node.js';
import { parseJson, readBodyText } from '../requests/json-body.js';
import { wholeParameter } from '../requests/query.js';
import { validate } from '../requests/validate.js';
import { frameStream } from './frame-stream.js';

const BODY_LIMIT = { bytes: 128 * KIB, variable: 'the limit of this route' };
// A worker whose control plane has just restarted is back within this time.
const RECONNECT_MS = 1500;
const TELL_AGAIN_MS = 100;

/** An attempt, with the worker process of one of its members. */
type Entrance = Pick<AttemptState, 'fence' | 'epoch' | 'worker_id' | 'incarnation'>;

function outOfTouch(worker_id: string): ApiError {
  return conflict('job_not_running', `The job's worker, ${worker_id}, is not connected. Try again shortly.`);
}

async function entranceTo(job: LiveJob, node: number, { redis }: Deps): Promise<Entrance> {
  const attempt = job.attempts.at(-1);
  if (job.state !== 'RUNNING' || !attempt)
    throw conflict('job_not_running', `Job ${job.job_id} is not running: it is ${job.state}.`);
  const members = attempt.members ?? [attempt];
  const member = members[node];
  if (!member) throw noSuchNode(`Attempt ${attempt.epoch} of job ${job.job_id}`, members.length, node);
  const { worker_id, incarnation } = member;
  const workers = await Promise.all(members.map((each) => readWorker(redis, each.worker_id)));
  const worker = workers[node];
  if (worker?.incarnation !== incarnation) throw outOfTouch(worker_id);
  // The nodes of a job trust each other, so a way into one is a way into all.
  const guarded = workers.find((each) => each?.profile.require_approval);
  if (guarded)
    throw conflict(
      'no_way_in',
      `The job's worker, ${guarded.worker_id}, requires approval, so it lets nobody into its jobs.`,
    );
  if (!worker.profile.abilities.includes(WAY_IN))
    throw conflict(
      'no_way_in',
      `The job's worker, ${worker_id}, is too old for exec, stack and forward. Upgrade Baton there.`,
    );
  return { fence: attempt.fence, epoch: attempt.epoch, worker_id, incarnation };
}

async function readRequest(input: HttpInput, { settings }: Deps): Promise<ChannelRequest> {
  const body = parseJson(await readBodyText(input, BODY_LIMIT), 'The body', settings.maxJsonDepth);
  return validate(ChannelRequest, body, 'The body');
}

export const openChannel = route({
  method: 'post',
  path: '/jobs/{id}/channels',
  summary: "For exec, stack and forward: open a channel into a running job, and get its worker's frames",
  roles: ['user'],
  query: z.object({ node: wholeParameter(0).describe('The rank of the node to enter').default(0) }),
  body: ChannelRequest,
  responses: { 200: ['application/octet-stream'] },
  async handle(input, deps) {
    const job = await findJob(input, deps);
    const request = await readRequest(input, deps);
    const { worker_id, incarnation, fence, epoch } = await entranceTo(job, input.query.node, deps);
    const channel = { job_id: job.job_id, channel_id: randomUUID() };
    const frames = await channelRelay(deps).listen({ ...channel, end: 'user' }, input.signal);

    const opened_by = input.caller.name;
    const wakeUp = { ...channel, fence, incarnation, opened_by, request };
    for (let waitedMs = 0; !(await tellOfChannel(deps.redis, worker_id, wakeUp)); waitedMs += TELL_AGAIN_MS) {
      if (waitedMs >= RECONNECT_MS || input.signal.aborted) throw outOfTouch(worker_id);
      await pause(TELL_AGAIN_MS);
    }
    // Not the command itself, which may hold a secret.
    if (request.kind === 'exec')
      deps.log.info({ job_id: job.job_id, worker_id, opened_by }, 'a command was sent into a job');
    return frameStream(frames, { [CHANNEL_HEADER]: channel.channel_id, [EPOCH_HEADER]: String(epoch) });
  },
});
