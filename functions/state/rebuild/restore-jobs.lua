-- Brings jobs up to what the store says of them. What Redis knows to be newer stays.
-- args: generation, jobs [{job_id, snapshot?, purged_revision?, has_leftovers?, log_stored?}]
-- results: done | not_leader
--@include linking

local LOG_FIELDS = { 'log_lines', 'log_stored', 'log_tail_bytes', 'log_stored_bytes' }

if phase == 'lost' or ledger.generation ~= args.generation then return reply('not_leader') end

local function restore(job, snapshot)
  if job and tonumber(job.revision) >= tonumber(snapshot.fields.revision) then return job end
  -- The log's counters describe the tail that Redis has, not the one it had.
  for _, field in ipairs(LOG_FIELDS) do snapshot.fields[field] = job and job[field] or nil end
  if job then
    chargeAttempts(job, -1)
    unlinkJob(job)
  end
  job = linkJob(snapshot)
  chargeAttempts(job, 1)
  return job
end

local function catchUpLog(job, stored)
  if stored <= tonumber(job.log_stored or 0) or stored < tonumber(job.log_lines or 0) then return end
  call('DEL', key('job', job.job_id, 'log'))
  call('ZREM', key('unstored-logs'), job.job_id)
  writeHash(key('job', job.job_id), job, { log_lines = stored, log_stored = stored, log_tail_bytes = false })
end

for _, entry in ipairs(args.jobs) do
  local id = entry.job_id
  local job = loadJob(id)
  if entry.has_leftovers then scheduleCleanUp(id) end
  if entry.purged_revision then
    buryJob(id, job, entry.purged_revision)
  elseif not wasPurged(id) then
    if entry.snapshot then job = restore(job, entry.snapshot) end
    -- The log of a job with a head start has been caught up, and has moved on since.
    if job and entry.log_stored and call('SISMEMBER', key('checked'), id) == 0 then catchUpLog(job, entry.log_stored) end
  end
end
return reply('done')
