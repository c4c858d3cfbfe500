-- Of these jobs, those that are not expected to restore a checkpoint again.
-- args: job_ids, for_guest (which is told only of jobs that it could be given, and of purged ones)
-- results: done {job_ids}
--@include jobs

-- A job that failed or was cancelled is mostly retried soon, if at all.
local RETRIED_WITHIN_MS = 3600000

local function isFinished(id)
  local state, updatedAt, needsId = unpack(call('HMGET', key('job', id), 'state', 'updated_at', 'needs_id'))
  if not state then return wasPurged(id) end
  if not hasEnded(state) or (args.for_guest and not needsOf(needsId).allow_guests) then return false end
  return state == 'COMPLETED' or now - updatedAt > RETRIED_WITHIN_MS or call('EXISTS', key('job', id, 'checkpoints')) == 0
end

local finished = {}
for _, id in ipairs(args.job_ids) do
  if isFinished(id) then table.insert(finished, id) end
end
return reply('done', { job_ids = finished })
