-- A worker picks up its part of an attempt that was assigned to it.
-- args: job_id, fence, rank, worker_id, incarnation
-- results: done {snapshot, claim, secrets?} | in_review | unknown | fenced
--@include attempts

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
local attempt = job and job.fence == args.fence and currentAttempt(job)
local member = attempt and memberRunBy(attempt, args)
if not member or member.rank ~= (args.rank or 0) then return reply('fenced') end
if job.hold == 'reclaimable' then return reply('unknown') end
if not hasLease(job, args.fence) or attempt.reported then return reply('fenced') end
if job.state == 'PENDING_REVIEW' then return reply('in_review') end

seatMembers(job, attempt)
-- The record of an attempt on one node does not name its GPUs, so after a rebuild one that never began is given up.
local slot = decodeOrNil(call('HGET', key('worker', member.worker_id, 'slots'), args.fence))
if not slot then
  if job.hold == 'active' then
    endAttempt(job, attempt, 'released', 'it had not begun when ' .. nameOf(attempt, member) .. ' lost touch')
    dismissMembers(attempt)
    requeue(job, {})
  end
  return reply('fenced')
end

if member.unclaimed_slot or not attempt.log_base then
  attempt.log_base, member.unclaimed_slot = attempt.log_base or tonumber(job.log_lines or 0), nil
  saveAttempt(job, attempt)
end
return reply('done', {
  snapshot = snapshotOf(job),
  claim = {
    started_at = attempt.started_at, running_at = attempt.running_at, log_base = attempt.log_base, slot = slot,
    members = attempt.members, store_id = call('GET', key('store-id')) or nil,
  },
  secrets = call('GET', key('job', job.job_id, 'secrets')) or nil,
})
