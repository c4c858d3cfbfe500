--@include checkpoint-format
--@include members
--@include metrics
-- A lease is the right of the attempt with the job's `fence` to write to the job. The field `hold` stores its stage:
--   active       the attempt runs the job
--   closing      the job has ended; the attempt may still store its log and what the script left
--   reclaimable  the lease ran out, and the attempt gets the job back if it returns before another worker takes it

local ATTEMPTS_KEPT = 1000
local BACK_OFFS = 5
local FIRST_BACK_OFF_MS = 1000
local WAIT_FOR_OTHER_WORKER_MS = 3000
-- A broken GPU and a stall are recorded as releases with these codes, which every release can read.
local ENDING_OF_RELEASE = { worker_lost = 'lost', timed_out = 'timed_out' }
-- The line of `warnings` that starts with SILENCE_WARNING.
local SILENCE_WARNING = '\nIt has been silent for[^\n]*'

local function currentAttempt(job)
  return decodeOrNil(call('LINDEX', key('job', job.job_id, 'attempts'), -1))
end

local function saveAttempt(job, attempt, position)
  call('LSET', key('job', job.job_id, 'attempts'), position or -1, cjson.encode(attempt))
end

local function addAttempt(job, attempt)
  call('RPUSH', key('job', job.job_id, 'attempts'), cjson.encode(attempt))
  call('LTRIM', key('job', job.job_id, 'attempts'), -ATTEMPTS_KEPT, -1)
end

local function findAttempt(job, fence)
  if job.fence == fence then return currentAttempt(job), -1 end
  local attempts = call('LRANGE', key('job', job.job_id, 'attempts'), 0, -1)
  for i = #attempts, 1, -1 do
    if string.find(attempts[i], '"fence":"' .. fence .. '"', 1, true) then return cjson.decode(attempts[i]), i - 1 end
  end
end

local function hasLease(job, fence)
  return job ~= nil and job.fence == fence and isLeased(job)
end

-- Shows a refusal on the job. Each kind of write counts once, so that a repeat changes nothing. Of several members
-- only a lost one counts: the others cannot help a call that was on its way when the attempt ended.
local function countRefusal(job, attempt, position, write, rank)
  attempt.refused = attempt.refused or {}
  if attempt.members then
    if not memberAt(attempt, rank).lost then return scheduleCleanUp(job.job_id, policy.sweep_ms) end
  elseif attempt.reported then
    return
  end
  if not attempt.log_base or attempt.refused[write] then return end
  attempt.refused[write] = true
  saveAttempt(job, attempt, position)
  count('fenced_writes')
  updateJob(job, {})
  scheduleCleanUp(job.job_id)
end

-- The answer to a call by an attempt without a lease. After 'unknown', the worker's next heartbeat finds out
-- whether the attempt gets the job back.
local function refuse(job, jobId, fence, write, rank)
  if not job then return reply(wasPurged(jobId) and 'fenced' or 'unknown') end
  local attempt, position = findAttempt(job, fence)
  if not attempt or (job.fence == fence and job.hold == 'reclaimable') then return reply('unknown') end
  if write then countRefusal(job, attempt, position, write, rank) end
  return reply('fenced')
end

local function runDeadline(job, attempt)
  if not (job.timeout_ms and attempt.running_at) or attempt.script_exited then return false end
  return attempt.running_at + job.timeout_ms
end

local function endAttempt(job, attempt, outcome, reason)
  attempt.outcome, attempt.reason, attempt.ended_at, attempt.checkpoint_problem = outcome, reason, now, nil
  local warnings = string.gsub('\n' .. (attempt.warnings or ''), SILENCE_WARNING, '')
  attempt.warnings = #warnings > 1 and string.sub(warnings, 2) or nil
  saveAttempt(job, attempt)
  count('attempts:' .. outcome)
end

local function requeue(job, changes)
  updateNeededFormat(job)
  changes.state, changes.queued_at, changes.run_deadline = 'QUEUED', now, false
  changes.hold = changes.hold or false
  updateJob(job, changes)
  scheduleCleanUp(job.job_id)
end

-- A worker that is well could not start the job. Other workers may try at once; those that have tried wait ever longer.
-- `avoids` names them, and is in no record: a rebuild ends the wait.
local function backOff(job, outcome)
  local attempts = call('LRANGE', key('job', job.job_id, 'attempts'), -BACK_OFFS - 1, -2)
  local attempt = currentAttempt(job)
  local tried = { workerAtFault(attempt) }
  for i = #attempts, 1, -1 do
    local earlier = cjson.decode(attempts[i])
    if not earlier.retry_at then break end
    table.insert(tried, workerAtFault(earlier))
  end
  if #tried > BACK_OFFS then
    local message = #tried .. ' attempts in a row could not start: ' .. outcome.reason
    return endJob(job, 'FAILED', { outcome = false, hold = false, error_code = outcome.error_code, error = message })
  end
  attempt.retry_at = now + FIRST_BACK_OFF_MS * 2 ^ (#tried - 1)
  saveAttempt(job, attempt)
  requeue(job, { outcome = false, avoids = table.concat(tried, ',') })
  call('ZADD', key('deadlines', 'back-off'), attempt.retry_at, job.job_id)
end

-- Says which limit these counts of lost workers, or of stalls, have passed, if any.
local function excessOf(job, inARow, inAll)
  if inARow > tonumber(job.max_losses) then
    return inARow .. ' in a row with no new save, and max_worker_losses is ' .. job.max_losses
  elseif inAll > policy.max_lifetime_losses then
    return inAll .. ' in all, and the limit is ' .. policy.max_lifetime_losses
  end
end

-- Requeues a job whose attempt was lost, or fails it after too many. `cause` is added to its error.
local function countLoss(job, attempt, mayReturn, cause)
  local changes = {
    losses = (job.losses or 0) + 1,
    lifetime_losses = (job.lifetime_losses or 0) + 1,
    lost_at = attempt.last_seen_at or now,
    outcome = false,
  }
  local why = excessOf(job, changes.losses, changes.lifetime_losses)
  if not why then
    changes.hold = mayReturn and 'reclaimable'
    return requeue(job, changes)
  end
  changes.hold, changes.error_code = false, 'worker_lost'
  changes.error = 'worker lost while running this job (' .. why .. '). The last was ' .. workerAtFault(attempt)
    .. (cause and ', where ' .. cause or '') .. '.'
  endJob(job, 'FAILED', changes)
end

-- The stalls since the job was last retried: those with no new save after them, and all.
local function stallsOf(job)
  local inARow, inAll = 0, 0
  for _, json in ipairs(call('LRANGE', key('job', job.job_id, 'attempts'), 0, -1)) do
    local attempt = cjson.decode(json)
    if attempt.made_progress then inARow = 0 end
    if attempt.stalled_in_round == tonumber(job.round or 0) then inARow, inAll = inARow + 1, inAll + 1 end
  end
  return inARow, inAll
end

-- Requeues a job whose script stalled, or fails it after too many. Any other worker gets the first chance at it.
local function countStall(job, attempt)
  attempt.stalled_in_round = tonumber(job.round or 0)
  saveAttempt(job, attempt)
  noteEvent(job, 'stalled')
  local why = excessOf(job, stallsOf(job))
  if why then
    local message = 'stalled too often (' .. why .. '). Its last attempt, on ' .. workerAtFault(attempt)
      .. ', ended because ' .. attempt.reason .. '. The log shows where it stood.'
    return endJob(job, 'FAILED', { outcome = false, hold = false, error_code = 'timed_out', error = message })
  end
  if call('ZCARD', key('workers', 'live')) <= #membersOf(attempt) then return requeue(job, { outcome = false }) end
  requeue(job, { outcome = false, avoids = workerAtFault(attempt) })
  call('ZADD', key('deadlines', 'back-off'), now + WAIT_FOR_OTHER_WORKER_MS, job.job_id)
end

-- Applies the outcome that the worker recorded, if there is one. Whatever would end an attempt calls this first.
local function settleRecordedOutcome(job)
  local outcome = decodeOrNil(job.outcome)
  if not outcome then return false end
  local attempt = currentAttempt(job)
  local ending = outcome.kind == 'released' and ENDING_OF_RELEASE[outcome.error_code or ''] or outcome.kind
  endAttempt(job, attempt, ending, outcome.reason or string.match(outcome.error or '', '^[^\n]+'))
  if ending == 'lost' then
    countLoss(job, attempt, false, outcome.reason)
  elseif ending == 'timed_out' then
    countStall(job, attempt)
  elseif outcome.kind == 'completed' then
    call('DEL', key('job', job.job_id, 'secrets'))
    endJob(job, 'COMPLETED', {
      outcome = false, hold = false, exit_code = 0, result = outcome.result, result_key = outcome.result_key,
    })
  elseif outcome.kind == 'failed' then
    endJob(job, 'FAILED', {
      outcome = false, hold = false, error_code = outcome.error_code, error = outcome.error, exit_code = outcome.exit_code,
    })
  elseif outcome.kind == 'released' and outcome.error_code then
    backOff(job, outcome)
  else
    requeue(job, { outcome = false })
  end
  return true
end

local function endLease(job)
  updateJob(job, { hold = false })
  scheduleCleanUp(job.job_id)
  -- Only now is the format of its output certain.
  if call('EXISTS', key('job', job.job_id, 'dependents')) == 1 then call('ZADD', key('graph-changes'), 0, job.job_id) end
end

-- Ends a job whose script may be running, and tells its workers. No script starts before all of them have claimed.
local function stopJob(job, state, outcome, changes)
  if job.hold == 'active' then
    local attempt = currentAttempt(job)
    endAttempt(job, attempt, outcome, changes.error)
    if not isClaimedByAll(attempt) then
      changes.hold = false
      dismissMembers(attempt)
    end
    ringMembers(attempt)
  end
  endJob(job, state, changes)
end

-- Ends the lease of an attempt because these members' workers are gone, and requeues or fails its job. `how` is what
-- the first of them did. Several members never get the job back, as the others have been told to stop.
local function loseAttempt(job, attempt, lost, how, mayReturn)
  dismissMembers(attempt)
  if settleRecordedOutcome(job) then return end
  if job.hold == 'closing' then return endLease(job) end
  for _, member in ipairs(lost) do member.lost = true end
  attempt.rank_at_fault = attempt.members and lost[1].rank
  attempt.last_seen_at = tonumber(call('HGET', key('worker', lost[1].worker_id), 'seen_at') or now)
  endAttempt(job, attempt, 'lost', nameOf(attempt, lost[1]) .. ' ' .. how)
  countLoss(job, attempt, mayReturn and not attempt.members)
end

-- Calls `visit` with each job on which this worker has a lease, its attempt, and the worker's member of that.
local function eachLeasedJob(workerId, visit)
  for fence, slot in pairs(slotsOf(workerId)) do
    local job = loadJob(cjson.decode(slot).job_id)
    local attempt = hasLease(job, fence) and currentAttempt(job)
    local member = attempt and memberOn(attempt, workerId)
    if member then visit(job, attempt, member) end
  end
end
