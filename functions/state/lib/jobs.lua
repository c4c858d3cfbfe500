--@include job-indexes
--@include series

local function loadJob(id)
  return readHash(key('job', id))
end

local function wasPurged(id)
  return call('HEXISTS', key('purged'), id) == 1
end

-- While ended jobs are still coming back from the store, a missing one may yet appear.
local function replyMissing(id)
  return reply((reached('ready') or wasPurged(id)) and 'gone' or 'rebuilding')
end

-- Revisions follow the clock, so that they also rise across a loss of Redis's data.
local function nextRevision(job)
  return math.max(now, (tonumber(job.revision) or 0) + 1)
end

-- Whoever changed the job normally writes its record at once; the sweep does so if that fails.
local function requireRecord(id)
  call('ZADD', key('unrecorded'), 'NX', now + policy.tick_ms, id)
end

local function scheduleCleanUp(id, delay)
  call('ZADD', key('clean-ups'), 'LT', now + (delay or 0), id)
end

-- The message is the job's state, so that a listener that waits for the job's end can ignore the others.
local function announce(id, state)
  call('PUBLISH', key('job', id), state or '')
end

-- The one way that a job's state changes. `transient` skips the record in the store.
local function updateJob(job, changes, transient)
  local before = {}
  for field, value in pairs(job) do before[field] = value end
  -- A back-off ends with the wait that it was set for.
  if changes.state and not changes.avoids then changes.avoids = false end
  changes.updated_at = now
  changes.revision = nextRevision(job)
  writeHash(key('job', job.job_id), job, changes)
  reindex(before, job)
  noteChange(before, job)
  if not transient then requireRecord(job.job_id) end
  announce(job.job_id, job.state)
end

-- Ends a job. An attempt that is still running keeps its lease, to store its log and what the script left.
local function endJob(job, state, changes)
  changes.state = state
  changes.run_deadline = false
  if changes.hold == nil then changes.hold = job.hold == 'active' and 'closing' end
  updateJob(job, changes)
  scheduleCleanUp(job.job_id)
end

local function snapshotOf(job)
  return {
    fields = job,
    needs = call('HGET', key('needs'), job.needs_id),
    attempts = call('LRANGE', key('job', job.job_id, 'attempts'), 0, -1),
    checkpoints = call('LRANGE', key('job', job.job_id, 'checkpoints'), 0, -1),
  }
end

local function unrecordedSnapshotOf(job)
  return job and call('ZSCORE', key('unrecorded'), job.job_id) and snapshotOf(job) or nil
end

local function shareNeeds(needsJson)
  local id = digest(needsJson)
  call('HSET', key('needs'), id, needsJson)
  call('HINCRBY', key('needs-users'), id, 1)
  return id
end

local function releaseNeeds(id)
  if call('HINCRBY', key('needs-users'), id, -1) > 0 then return end
  call('HDEL', key('needs-users'), id)
  call('HDEL', key('needs'), id)
end

local function replaceNeeds(job, needsJson, transient)
  local before = job.needs_id
  updateJob(job, { needs_id = shareNeeds(needsJson) }, transient)
  releaseNeeds(before)
end

-- An idempotency key names its request for as long as one of that request's jobs exists.
local function countUnderIdempotencyKey(job, step)
  if not job.idempotency_hash then return end
  local entry = decodeOrNil(call('HGET', key('idempotency'), job.idempotency_hash))
    or { request_id = job.request_id, jobs = tonumber(job.request_jobs), existing = 0 }
  if entry.request_id ~= job.request_id then return end
  entry.existing = entry.existing + step
  if entry.existing > 0 then
    call('HSET', key('idempotency'), job.idempotency_hash, cjson.encode(entry))
  else
    call('HDEL', key('idempotency'), job.idempotency_hash)
  end
end

local function unlinkJob(job)
  local id = job.job_id
  reindex(job, {})
  noteRemoval(job)
  releaseNeeds(job.needs_id)
  countUnderIdempotencyKey(job, -1)
  call('UNLINK', key('job', id), key('job', id, 'attempts'), key('job', id, 'checkpoints'), key('job', id, 'waits-for'))
end

-- Removes a job, if it is there, and leaves the positive record on which the sweep deletes its data.
local function buryJob(id, job, revision)
  if job then unlinkJob(job) end
  call('UNLINK', key('job', id, 'secrets'), key('job', id, 'log'), key('job', id, 'metrics'), key('job', id, 'readings'))
  if call('EXISTS', key('job', id, 'dependents')) == 1 then call('ZADD', key('graph-changes'), 0, id) end
  call('ZREM', key('unstored-logs'), id)
  call('ZREM', key('unread-logs'), id)
  call('HSET', key('purged'), id, tostring(revision))
  announce(id)
end
