--@include attempts
-- What a worker records about its own attempt.

local function noteFacts(job, attempt, facts)
  local warnings = table.concat(facts.warnings, '\n')
  local started = facts.script_started and not attempt.script_started_at
  local exited = facts.script_exited and not attempt.script_exited
  if not (started or exited) and attempt.resumed_from == facts.resumed_from
    and attempt.checkpoint_problem == facts.checkpoint_problem and (attempt.warnings or '') == warnings then
    return
  end
  attempt.resumed_from, attempt.checkpoint_problem = facts.resumed_from, facts.checkpoint_problem
  attempt.warnings = warnings ~= '' and warnings or nil
  local changes = {}
  if started then
    attempt.script_started_at, changes.lost_at = now, false
    if job.lost_at then observe('recovery', now - job.lost_at) end
  end
  if exited then attempt.script_exited, changes.run_deadline = true, false end
  saveAttempt(job, attempt)
  updateJob(job, changes, true)
end

-- Makes a checkpoint the job's latest, keeping `keep` resumable ones. Returns the changes to the job's fields.
local function addCheckpoint(job, attempt, checkpoint, number, keep)
  local list, newSave = key('job', job.job_id, 'checkpoints'), checkpoint.new_save
  observe('checkpoint_duration', checkpoint.duration_ms)
  count('checkpoint_uploaded_bytes', checkpoint.uploaded_bytes)
  checkpoint.epoch, checkpoint.new_save, checkpoint.duration_ms = attempt.epoch, nil, nil
  checkpoint.created_at = nextRevision(job)

  local kept, room = { cjson.encode(checkpoint) }, checkpoint.resumable and keep - 1 or keep
  for _, earlier in ipairs(call('LRANGE', list, 0, -1)) do
    if #kept <= room and cjson.decode(earlier).resumable then table.insert(kept, earlier) end
  end
  call('DEL', list)
  call('RPUSH', list, unpack(kept))
  scheduleCleanUp(job.job_id)

  attempt.checkpoint_number = number
  if not checkpoint.resumable then return {} end
  attempt.last_checkpoint_at = now
  call('ZADD', key('checkpoint-times'), 'XX', now, job.job_id)
  return newSave and { losses = false } or {}
end
