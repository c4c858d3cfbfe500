--@include attempts
-- Gives a job back to an attempt that is still running: one that outlived its lease, or that Redis forgot.

local function restoreLease(job, attempt, changes)
  changes.state = attempt.running_at and 'RUNNING' or 'PENDING_REVIEW'
  changes.hold, changes.fence, changes.epoch = 'active', attempt.fence, attempt.epoch
  changes.run_deadline, changes.blocked, changes.lost_at = runDeadline(job, attempt), false, false
  updateJob(job, changes)
end

local function reclaim(job, attempt)
  attempt.outcome, attempt.reason, attempt.ended_at = nil, nil, nil
  saveAttempt(job, attempt)
  count('reclaimed_attempts')
  restoreLease(job, attempt, { losses = job.losses - 1, lifetime_losses = job.lifetime_losses - 1 })
end

-- A forgotten attempt is believed only if it is newer than all that Redis knows, and none was started since.
local function mayAdopt(job, claim)
  if hasEnded(job.state) or job.outcome or job.awaiting_dataset then return false end
  local latest = currentAttempt(job)
  return not latest or (latest.generation ~= ledger.generation and latest.started_at < claim.started_at)
end

local function forgottenAttempt(process, report)
  local claim = report.claim
  local leader = claim.members and claim.members[1] or process
  return {
    epoch = tonumber(string.match(report.fence, '^%d+')), fence = report.fence, members = claim.members,
    worker_id = leader.worker_id, incarnation = leader.incarnation, guest = process.guest and process.joined_with or nil,
    started_at = claim.started_at, running_at = claim.running_at, log_base = claim.log_base,
  }
end

local function adopt(job, attempt)
  if job.hold == 'active' then
    local superseded = currentAttempt(job)
    endAttempt(job, superseded, 'lost', 'a later attempt had taken over')
    dismissMembers(superseded)
    requeue(job, {})
  end
  addAttempt(job, attempt)
  restoreLease(job, attempt, {})
end

-- Keeps a record of a forgotten attempt that came too late, so that it is fenced and its uploads are cleaned up.
local function disown(job, attempt)
  for _, member in ipairs(attempt.members or {}) do member.lost = true end
  attempt.outcome, attempt.ended_at = 'lost', now
  attempt.reason = 'Redis lost its data, and the job had moved on when the worker reported'
  local list = key('job', job.job_id, 'attempts')
  local latest = call('LINDEX', list, -1)
  if latest then call('LINSERT', list, 'BEFORE', latest, cjson.encode(attempt)) else addAttempt(job, attempt) end
end
