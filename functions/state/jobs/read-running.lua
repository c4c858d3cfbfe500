-- One page of the jobs that have a slot and are not about to leave it, with what pre-empting each would cost.
-- args: state: RUNNING | PENDING_REVIEW, preempted (how the reason of a pre-emption starts), after?
-- results: done {jobs: [{job_id, fence, worker_ids, owner, gpus, ran_ms, unsaved_ms, has_saved, fruitless, is_asked}], after?}
--@include attempts

local PAGE = 200
local EARLIER_ATTEMPTS_READ = 8

local function lastSaveOf(attempt)
  local at = attempt.last_saved_at or attempt.last_checkpoint_at
  return at ~= 0 and at or nil
end

-- How many attempts in a row before this one were pre-empted with nothing saved.
local function countFruitless(job)
  local earlier = call('LRANGE', key('job', job.job_id, 'attempts'), -EARLIER_ATTEMPTS_READ - 1, -2)
  for i = #earlier, 1, -1 do
    local attempt = cjson.decode(earlier[i])
    local wasPreempted = attempt.outcome == 'drained' and string.find(attempt.reason or '', args.preempted, 1, true) == 1
    if not wasPreempted or lastSaveOf(attempt) then return #earlier - i end
  end
  return #earlier
end

local members = call('ZRANGEBYLEX', key('jobs', 'state', args.state), args.after and '(' .. args.after or '-', '+', 'LIMIT', 0, PAGE)
local jobs = {}
for _, member in ipairs(members) do
  local job = loadJob(jobIdIn(member))
  local attempt = currentAttempt(job)
  local isAsked = call('HEXISTS', key('preemptions'), job.fence) == 1
  if not job.outcome and (isAsked or not attempt.script_exited) then
    local workerIds = {}
    for i, each in ipairs(membersOf(attempt)) do workerIds[i] = each.worker_id end
    table.insert(jobs, {
      job_id = job.job_id, fence = job.fence, worker_ids = workerIds, owner = job.owner or '',
      gpus = gpusNeededBy(job.needs_id) * #workerIds, ran_ms = now - attempt.started_at,
      unsaved_ms = math.max(0, now - (lastSaveOf(attempt) or attempt.script_started_at or now)),
      has_saved = lastSaveOf(attempt) ~= nil, fruitless = countFruitless(job), is_asked = isAsked,
    })
  end
end
return reply('done', { jobs = jobs, after = #members == PAGE and members[PAGE] or nil })
