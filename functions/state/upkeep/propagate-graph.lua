-- Tells a bounded number of dependents that a job they need has ended or was retried.
-- graph-changes scores each such job with how many of its dependents have been told.
-- results: done {told, more}
--@include graph

local BUDGET = 250

if not reached('history') then return reply('done', { told = 0, more = false }) end

-- Returns about how much work it was.
local function tell(job, dependencyId)
  if not (job and followsDependencies(job)) then return 1 end
  if job.state == 'FAILED' then return 1 + followDependencies(job) / 10 end
  local standing, inherited = standingOf(dependencyId, job.depends_on_mode)
  if inherited then
    failWithDependency(job, inherited)
  else
    call(standing == 'met' and 'SREM' or 'SADD', key('job', job.job_id, 'waits-for'), dependencyId)
    updateBlocked(job)
  end
  return 1 + #job.depends_on / 150
end

local changes, spent, told = key('graph-changes'), 0, 0
while spent < BUDGET do
  local id, position = unpack(call('ZRANGE', changes, 0, 0, 'WITHSCORES'))
  if not id then return reply('done', { told = told, more = false }) end
  local dependent = call('ZRANGE', key('job', id, 'dependents'), position, position)[1]
  if dependent then
    call('ZINCRBY', changes, 1, id)
    spent, told = spent + tell(loadJob(dependent), id), told + 1
  else
    call('ZREM', changes, id)
    if wasPurged(id) then call('DEL', key('job', id, 'dependents')) end
    spent = spent + 0.2
  end
end
return reply('done', { told = told, more = true })
