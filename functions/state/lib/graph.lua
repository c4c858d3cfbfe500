--@include checkpoint-format

-- 'met', 'waiting', or 'failed' with the error that the dependent inherits.
local function standingOf(dependencyId, mode)
  local state, code, message = unpack(call('HMGET', key('job', dependencyId), 'state', 'error_code', 'error'))
  -- The worker reports a purged dependency as a lost input. Any other missing one is still being rebuilt.
  if not state then return wasPurged(dependencyId) and 'met' or 'waiting' end
  if not hasEnded(state) then return 'waiting' end
  if state == 'COMPLETED' or mode == 'ended' then return 'met' end
  if code == 'dependency_failed' then return 'failed', message end
  if state == 'CANCELLED' then return 'failed', 'dependency ' .. dependencyId .. ' was cancelled' end
  return 'failed', 'dependency ' .. dependencyId .. ' failed: ' .. message
end

local function followsDependencies(job)
  return job.state == 'QUEUED' or job.error_code == 'dependency_failed'
end

-- Notes which dependencies the job waits for. Returns a failed one's error, if any, and how many it looked at.
local function surveyDependencies(job)
  local waitsFor, looked = key('job', job.job_id, 'waits-for'), 0
  call('DEL', waitsFor)
  for dependency in dependenciesOf(job) do
    looked = looked + 1
    local standing, inherited = standingOf(dependency, job.depends_on_mode)
    if standing == 'failed' then return inherited, looked end
    if standing == 'waiting' then call('SADD', waitsFor, dependency) end
  end
  return nil, looked
end

local function isBlocked(job)
  return call('EXISTS', key('job', job.job_id, 'waits-for')) == 1
end

local function failWithDependency(job, inherited)
  if job.error ~= inherited then endJob(job, 'FAILED', { error_code = 'dependency_failed', error = inherited }) end
end

local function updateBlocked(job)
  if not isBlocked(job) and (job.blocked or neededFormatOf(job) > 1) then updateNeededFormat(job) end
  if isBlocked(job) ~= (job.blocked ~= nil) then updateJob(job, { blocked = isBlocked(job), queued_at = now }, true) end
end

-- A dependency that was purged, or is not yet back from the store, may be the one that failed.
local function knowsAllDependencies(job)
  for dependency in dependenciesOf(job) do
    if call('EXISTS', key('job', dependency)) == 0 then return false end
  end
  return true
end

-- Fails, revives, blocks or frees a job by the present state of all its dependencies.
local function followDependencies(job)
  local inherited, looked = surveyDependencies(job)
  if not (inherited or isBlocked(job)) then updateNeededFormat(job) end
  if inherited then
    failWithDependency(job, inherited)
  elseif job.state == 'QUEUED' then
    updateBlocked(job)
  elseif knowsAllDependencies(job) then
    updateJob(job, { state = 'QUEUED', error = false, error_code = false, blocked = isBlocked(job), queued_at = now })
  end
  return looked
end
