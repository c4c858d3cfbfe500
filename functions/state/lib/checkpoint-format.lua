--@include jobs
-- A job that would restore a checkpoint of a format above 1 says so in its needs, as `checkpoint_format`, and dispatch
-- keeps it from workers that cannot read that. It is worked out anew whenever the job enters a queue.

local function formatOf(checkpointJson)
  return checkpointJson and cjson.decode(checkpointJson).format or 1
end

local function formatOfOutput(jobId)
  local format = formatOf(call('LINDEX', key('job', jobId, 'checkpoints'), 0))
  if call('HGET', key('job', jobId), 'hold') ~= 'closing' then return format end
  -- It has ended, but its worker may yet store what the script left, in the newest format that it knows.
  local workerId = cjson.decode(call('LINDEX', key('job', jobId, 'attempts'), -1)).worker_id
  local abilities = (decodeOrNil(call('HGET', key('worker', workerId), 'profile')) or {}).abilities
  return math.max(format, tonumber(string.match(table.concat(abilities or {}, ' '), '.*checkpoint_format_(%d%d?%d?)')) or 1)
end

local function formatToRestore(job)
  local format = 1
  -- Any of them may be the one that it falls back on.
  for _, json in ipairs(call('LRANGE', key('job', job.job_id, 'checkpoints'), 0, -1)) do
    if cjson.decode(json).resumable then format = math.max(format, formatOf(json)) end
  end
  for dependency in dependenciesOf(job) do format = math.max(format, formatOfOutput(dependency)) end
  return format
end

local function neededFormatOf(job)
  return needsOf(job.needs_id).checkpoint_format or 1
end

-- Returns whether the job's needs changed. They need no record: an assignment checks them once more.
local function updateNeededFormat(job)
  if not (job.epoch or job.depends_on) then return false end
  local format = formatToRestore(job)
  if format == neededFormatOf(job) then return false end
  local fields = string.gsub(string.sub(call('HGET', key('needs'), job.needs_id), 1, -2), ',"checkpoint_format":%d+', '')
  local guestMark = string.match(fields, ',"guest_data":"[^"]*"$') or ''
  local field = format > 1 and ',"checkpoint_format":' .. format or ''
  replaceNeeds(job, string.sub(fields, 1, #fields - #guestMark) .. field .. guestMark .. '}', true)
  return true
end
