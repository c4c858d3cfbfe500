--@include attempts
--@include guest-marks
-- What a worker records about its own attempt.

local COPIED_FACTS = { 'python', 'resumed_from', 'resumed_saved_at', 'resume', 'resume_warning', 'checkpoint_problem' }
-- Heartbeats take different times to arrive, which must not move the time of a silent script's last output.
local OUTPUT_PRECISION_MS = 250

local function markIgnored(job, attempt)
  local list = key('job', job.job_id, 'checkpoints')
  for i, json in ipairs(call('LRANGE', list, 0, -1)) do
    local checkpoint = cjson.decode(json)
    if checkpoint.id == attempt.resumed_from then
      checkpoint.ignored_by = attempt.epoch
      call('LSET', list, i - 1, cjson.encode(checkpoint))
    end
  end
end

-- These change with every heartbeat, so they get no revision, and enter a record only along with another change.
local function noteOutput(attempt, facts)
  local at = facts.output_ms_ago and math.max(attempt.started_at, now - facts.output_ms_ago)
  local hasMoved = at and math.abs(at - (attempt.last_output_at or 0)) >= OUTPUT_PRECISION_MS
  local hasGrown = facts.longest_silence_ms and facts.longest_silence_ms ~= attempt.longest_silence_ms
  if hasMoved then attempt.last_output_at = at end
  if hasGrown then attempt.longest_silence_ms = facts.longest_silence_ms end
  return hasMoved or hasGrown
end

local function hasSilenceWarning(warnings)
  return string.find('\n' .. (warnings or ''), SILENCE_WARNING) ~= nil
end

local function noteFacts(job, attempt, facts)
  if noteOutput(attempt, facts) then saveAttempt(job, attempt) end
  local warnings = table.concat(facts.warnings, '\n')
  local started = facts.script_started and not attempt.script_started_at
  local exited = facts.script_exited and not attempt.script_exited
  local startedOver = facts.resume == 'started_over' and attempt.resume ~= facts.resume
  local fellSilent = hasSilenceWarning(warnings) and not hasSilenceWarning(attempt.warnings)
  local changed = started or exited or (attempt.warnings or '') ~= warnings
  for _, name in ipairs(COPIED_FACTS) do
    changed = changed or attempt[name] ~= facts[name]
    attempt[name] = facts[name]
  end
  if not changed then return end
  attempt.warnings = warnings ~= '' and warnings or nil
  local changes = {}
  if started then
    attempt.script_started_at, changes.lost_at = now, false
    if job.lost_at then observe('recovery', now - job.lost_at) end
  end
  if exited then
    attempt.script_exited, changes.run_deadline = true, false
    attempt.script_ended_at = facts.script_ran_ms and math.min(now, attempt.script_started_at + facts.script_ran_ms)
  end
  if startedOver then markIgnored(job, attempt) end
  saveAttempt(job, attempt)
  updateJob(job, changes, not startedOver)
  if startedOver then noteEvent(job, 'started_over') end
  if fellSilent then noteEvent(job, 'silent') end
end

-- A checkpoint in which only logs changed holds the save of the one before it.
local function dateSave(attempt, checkpoint)
  attempt.last_saved_at = attempt.last_saved_at or 0
  if checkpoint.saved_ms_ago then
    checkpoint.saved_at, checkpoint.saved_ms_ago = math.max(attempt.started_at, now - checkpoint.saved_ms_ago), nil
    if checkpoint.resumable then attempt.last_saved_at = checkpoint.saved_at end
  else
    checkpoint.saved_at = attempt.last_saved_at > 0 and attempt.last_saved_at or attempt.resumed_saved_at
  end
end

-- The newest resumable checkpoints that there is room for beside `latest`. Also any that a script ignored or may be
-- ignoring, and the one to fall back on from a save that is in doubt. A refresh of the logs displaces none.
local function checkpointsToKeep(job, attempt, latest)
  local kept, room = {}, tonumber(job.keep_checkpoints) - (latest.resumable and 1 or 0)
  local current, doubt = latest.resumable, latest.doubt
  for _, json in ipairs(call('LRANGE', key('job', job.job_id, 'checkpoints'), 0, -1)) do
    local earlier = cjson.decode(json)
    if earlier.resumable then
      if not current then current, doubt = true, earlier.doubt end
      local mayBeIgnored = earlier.id == attempt.resumed_from and attempt.resume ~= 'loaded'
      local isFallback = doubt and earlier.doubt ~= doubt
      if isFallback then doubt = nil end
      if room > 0 or latest.refresh or earlier.ignored_by or mayBeIgnored or isFallback then
        table.insert(kept, json)
        room = room - 1
      end
    end
  end
  return kept
end

local function numberOf(checkpoint)
  return tonumber(string.match(checkpoint.id, '%d+$'))
end

-- Makes a checkpoint the job's latest, and its only one if it `completes` the job. Returns the changes to the job.
local function addCheckpoint(job, attempt, checkpoint, completes)
  local list, newSave = key('job', job.job_id, 'checkpoints'), checkpoint.new_save
  addGuestMark(job, attempt.guest)
  -- Whatever its worker says, or refreshes could pile up past keep_checkpoints.
  if checkpoint.refresh then checkpoint.resumable = false else observe('checkpoint_duration', checkpoint.duration_ms) end
  count('checkpoint_uploaded_bytes', checkpoint.uploaded_bytes)
  checkpoint.epoch, checkpoint.new_save, checkpoint.duration_ms = attempt.epoch, nil, nil
  checkpoint.created_at = nextRevision(job)
  dateSave(attempt, checkpoint)

  local kept = completes and {} or checkpointsToKeep(job, attempt, checkpoint)
  call('DEL', list)
  call('RPUSH', list, cjson.encode(checkpoint), unpack(kept))
  scheduleCleanUp(job.job_id)

  attempt.checkpoint_number = numberOf(checkpoint)
  if not checkpoint.resumable then return {} end
  attempt.last_checkpoint_at, attempt.made_progress = now, attempt.made_progress or newSave or nil
  call('ZADD', key('checkpoint-times'), 'XX', now, job.job_id)
  return newSave and { losses = false } or {}
end
