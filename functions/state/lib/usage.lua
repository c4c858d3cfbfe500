-- What each user's jobs use now, and have used. The hash `usage` has a field for each owner, and '' for jobs with none.
-- An entry is these numbers, with spaces between. users/read-shares.ts reads it too.
--   jobs, gpus   in use now
--   weight       the same in GPUs, with a node that has none counted as one
--   gpu_ms       GPU time in all
--   recent_ms    weighted time, halving each day
--   at           the time up to which those two are counted

local DECAY_MS = 86400000 / math.log(2)
local USAGE_FORMAT = '%.0f %.0f %.0f %.0f %.0f %.0f'

local function takesSlot(state)
  return state == 'RUNNING' or state == 'PENDING_REVIEW'
end

local decodedNeeds = {}
local function needsOf(needsId)
  decodedNeeds[needsId] = decodedNeeds[needsId] or cjson.decode(call('HGET', key('needs'), needsId))
  return decodedNeeds[needsId]
end

-- On each node.
local function gpusNeededBy(needsId)
  return needsOf(needsId).gpus
end

local function nodesOf(attempt)
  return attempt.members and #attempt.members or 1
end

-- How many nodes the job's latest attempt has.
local function nodesInUse(jobId, needsId)
  return needsOf(needsId).nodes and nodesOf(cjson.decode(call('LINDEX', key('job', jobId, 'attempts'), -1))) or 1
end

-- What is left today of one GPU's use from that time until now.
local function recentSince(time)
  return DECAY_MS * (1 - math.exp((math.min(time, now) - now) / DECAY_MS))
end

local function loadUsage(owner)
  local text = call('HGET', key('usage'), owner or '')
  local jobs, gpus, weight, gpuMs, recentMs, at = string.match(text or '0 0 0 0 0 0', '(%d+) (%d+) (%d+) (%d+) (%d+) (%d+)')
  local elapsed = math.max(0, now - at)
  return {
    jobs = tonumber(jobs), gpus = tonumber(gpus), weight = tonumber(weight),
    gpu_ms = gpuMs + gpus * elapsed,
    recent_ms = recentMs * math.exp(-elapsed / DECAY_MS) + weight * recentSince(tonumber(at)),
  }
end

-- Nothing falls below 0, though a job that began under an earlier release was never counted in.
local function saveUsage(owner, usage)
  local values = {}
  for i, name in ipairs({ 'jobs', 'gpus', 'weight', 'gpu_ms', 'recent_ms' }) do values[i] = usage[name] > 0 and usage[name] or 0 end
  table.insert(values, now)
  call('HSET', key('usage'), owner or '', string.format(USAGE_FORMAT, unpack(values)))
end

local function addJob(usage, jobId, needsId, step)
  local gpus, nodes = gpusNeededBy(needsId), nodesInUse(jobId, needsId) * step
  usage.jobs, usage.gpus, usage.weight = usage.jobs + step, usage.gpus + gpus * nodes, usage.weight + math.max(1, gpus) * nodes
end

-- A job takes its slots (1) or leaves them (-1).
local function countSlot(job, step)
  local usage = loadUsage(job.owner)
  addJob(usage, job.job_id, job.needs_id, step)
  saveUsage(job.owner, usage)
end

-- For a rebuild: adds (1) or takes back (-1) all that a job's attempts have used until now.
local function chargeAttempts(job, step)
  if not job.epoch then return end
  local usage, gpus = loadUsage(job.owner), gpusNeededBy(job.needs_id)
  for _, json in ipairs(call('LRANGE', key('job', job.job_id, 'attempts'), 0, -1)) do
    local attempt = cjson.decode(json)
    local endedAt, nodes = attempt.ended_at or now, nodesOf(attempt) * step
    usage.gpu_ms = usage.gpu_ms + nodes * gpus * math.max(0, endedAt - attempt.started_at)
    usage.recent_ms = usage.recent_ms + nodes * math.max(1, gpus) * (recentSince(attempt.started_at) - recentSince(endedAt))
  end
  saveUsage(job.owner, usage)
end
