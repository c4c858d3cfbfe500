--@include ledger
--@include usage
-- Which indexes hold a job follows from its fields alone, so no transition can forget one.

local function hasEnded(state)
  return state == 'COMPLETED' or state == 'FAILED' or state == 'CANCELLED'
end

local function dependenciesOf(job)
  return string.gmatch(job.depends_on or '', '[^,]+')
end

-- Jobs with the same needs wait in one queue, so that those that fit nowhere cost dispatch one look.
-- In Redis a queue is stored under `line`, and the names of all queues under `lines`.
local function queueOf(job)
  if job.state ~= 'QUEUED' or job.awaiting_dataset or job.blocked then return nil end
  local excluded = job.rejected_by or ''
  if job.avoids then excluded = excluded == '' and job.avoids or excluded .. ',' .. job.avoids end
  return job.needs_id .. ':' .. excluded
end

local function isLeased(job)
  return job.hold == 'active' or job.hold == 'closing'
end

local function memberLeasesOf(job)
  return key('job', job.job_id, 'leases')
end

-- Maps each sorted set that holds the job to its member and first score there.
local function entriesOf(job)
  if not job.state then return {} end
  local id, listed = job.job_id, { job.order .. ':' .. job.job_id, 0 }
  local entries = { [key('ids')] = { id, 0 }, [key('jobs')] = listed, [key('jobs', 'state', job.state)] = listed }
  if job.group then entries[key('jobs', 'group', digest(job.group))] = listed end
  if job.owner then entries[key('jobs', 'owner', digest(job.owner))] = listed end
  if queueOf(job) then entries[key('line', queueOf(job))] = { listed[1], 0 - job.priority } end
  if hasEnded(job.state) then entries[key('ended')] = { id, job.updated_at } end
  if job.state == 'RUNNING' then entries[key('checkpoint-times')] = { id, now } end
  if job.state == 'QUEUED' and job.awaiting_dataset then
    entries[key('deadlines', 'upload')] = { id, now + policy.upload_ms }
  end
  if job.avoids then entries[key('deadlines', 'back-off')] = { id, now } end
  if job.state == 'PENDING_REVIEW' then entries[key('deadlines', 'review')] = { id, now + policy.approval_ms } end
  if job.state == 'RUNNING' and job.run_deadline then entries[key('deadlines', 'run')] = { id, job.run_deadline } end
  if isLeased(job) then entries[key('deadlines', 'lease')] = { id, now + policy.min_lease_ms } end
  return entries
end

local function recountGroup(job, state, step)
  if not (job.group and state) then return end
  local counts = key('group', groupKeyOf(job.owner, job.group))
  if call('HINCRBY', counts, state, step) == 0 then call('HDEL', counts, state) end
end

local function isUnfinished(job)
  return job.state ~= nil and not hasEnded(job.state)
end

local function reindexState(before, after)
  recountGroup(before, before.state, -1)
  recountGroup(after, after.state, 1)
  local had, has = takesSlot(before.state), takesSlot(after.state)
  if had ~= has then countSlot(has and after or before, has and 1 or -1) end
  local job = after.state and after or before
  if isUnfinished(before) ~= isUnfinished(after) then
    for dependency in dependenciesOf(job) do
      call(isUnfinished(after) and 'SADD' or 'SREM', key('job', dependency, 'unfinished-dependents'), job.job_id)
    end
  end
  local concernsDependents = not (isUnfinished(before) and isUnfinished(after))
  if concernsDependents and call('EXISTS', key('job', job.job_id, 'dependents')) == 1 then
    call('ZADD', key('graph-changes'), 0, job.job_id)
  end
end

-- `before` is empty for a new job, and `after` for a deleted one.
local function reindex(before, after)
  local old, new = entriesOf(before), entriesOf(after)
  for index, entry in pairs(old) do
    if not new[index] then call('ZREM', index, entry[1]) end
  end
  for index, entry in pairs(new) do
    if not old[index] then call('ZADD', index, entry[2], entry[1]) end
  end
  if isLeased(before) ~= isLeased(after) then call('DEL', memberLeasesOf(after.job_id and after or before)) end
  local oldQueue, newQueue = queueOf(before), queueOf(after)
  if oldQueue ~= newQueue then
    if newQueue then call('ZADD', key('lines'), 0, newQueue) end
    if oldQueue and call('EXISTS', key('line', oldQueue)) == 0 then call('ZREM', key('lines'), oldQueue) end
  end
  if before.state ~= after.state then reindexState(before, after) end
end
