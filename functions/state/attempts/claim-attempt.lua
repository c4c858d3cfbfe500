-- A worker picks up an attempt that was assigned to it.
-- args: job_id, fence, worker_id, incarnation
-- results: done {snapshot, claim, secrets?} | in_review | unknown | fenced
--@include attempts

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
local attempt = job and job.fence == args.fence and currentAttempt(job)
if not (attempt and isAttemptOf(attempt, args)) then return reply('fenced') end
if job.hold == 'reclaimable' then return reply('unknown') end
if not hasLease(job, args.fence) or attempt.reported then return reply('fenced') end
if job.state == 'PENDING_REVIEW' then return reply('in_review') end

-- The record of an attempt that a rebuild brought back does not name its GPUs, so one that never began is given up.
local slot = decodeOrNil(call('HGET', key('worker', attempt.worker_id, 'slots'), args.fence))
if not slot then
  if job.hold == 'active' then
    endAttempt(job, attempt, 'released', 'it had not begun when its worker lost touch')
    requeue(job, {})
  end
  return reply('fenced')
end

if not attempt.log_base then
  attempt.log_base = tonumber(job.log_lines or 0)
  saveAttempt(job, attempt)
end
return reply('done', {
  snapshot = snapshotOf(job),
  claim = {
    started_at = attempt.started_at, running_at = attempt.running_at, log_base = attempt.log_base, slot = slot,
    store_id = call('GET', key('store-id')) or nil,
  },
  secrets = call('GET', key('job', job.job_id, 'secrets')) or nil,
})
