-- Acts on one batch of deadlines that have passed.
-- args: kind: lease | review | run | upload | back-off
-- results: done {checked, job_ids}, the latter being the jobs that changed
--@include reviews

if not reached('history') then return reply('done', { checked = 0, job_ids = {} }) end
noticeGap()

local deadlines = key('deadlines', args.kind)
local expire = {}

function expire.lease(job)
  local attempt = currentAttempt(job)
  local lapsed = lapsedMembers(job, attempt)
  if #lapsed == 0 then return false end
  local hasHungUp = call('HEXISTS', key('worker', lapsed[1].worker_id), 'closed_at') == 1
  loseAttempt(job, attempt, lapsed, hasHungUp and 'disconnected' or 'stopped answering', true)
  return true
end

function expire.review(job)
  if renewAfterOutage(deadlines, job.job_id, policy.approval_ms, true) then return false end
  local attempt = currentAttempt(job)
  local waiting = membersWithReview(attempt, 'waiting')
  -- The reason's first words tell this from a refusal: see NOT_REVIEWED.
  local reason = 'nobody reviewed it' .. onNodes(attempt, waiting) .. ' within ' .. policy.approval_ms / 1000 .. ' s'
  rejectAttempt(job, attempt, waiting, reason)
  return true
end

function expire.run(job)
  -- The script may have exited in time during an outage, so its worker gets a moment to say so.
  if renewAfterOutage(deadlines, job.job_id, policy.tick_ms * 2, false) then return false end
  local message = 'timed out after ' .. job.timeout_ms / 1000 .. ' s (attempt_timeout_seconds)'
  stopJob(job, 'FAILED', 'timed_out', { error_code = 'timed_out', error = message })
  return true
end

function expire.upload(job)
  if renewAfterOutage(deadlines, job.job_id, policy.upload_ms, true) then return false end
  local message = 'dataset upload timed out: nothing arrived for ' .. policy.upload_ms / 1000 .. ' s. Retry the job, then upload again.'
  endJob(job, 'FAILED', { error_code = 'dataset_upload_timeout', error = message })
  return true
end

expire['back-off'] = function(job)
  updateJob(job, { avoids = false }, true)
  return true
end

local ids, changed = dueIn(deadlines, 100), {}
for _, id in ipairs(ids) do
  local job = loadJob(id)
  if settleRecordedOutcome(job) or expire[args.kind](job) then table.insert(changed, id) end
end
return reply('done', { checked = #ids, job_ids = changed })
