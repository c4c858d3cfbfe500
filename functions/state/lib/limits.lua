--@include usage
--@include user-settings
-- A worker of the first release changes jobs without counting them, so limits go by the indexes, which it does keep.

local SLOT_STATES = { 'RUNNING', 'PENDING_REVIEW' }

-- Whether its owner's limits let this queued job start on this many nodes.
local function isWithinLimits(job, nodes)
  local limits = settingsOfOwner(job)
  if not (limits.max_running or limits.max_gpus) then return true end
  local wanted = gpusNeededBy(job.needs_id) * nodes
  local jobs, gpus = 1, wanted
  for _, state in ipairs(SLOT_STATES) do
    for _, member in ipairs(call('ZINTER', 2, key('jobs', 'state', state), key('jobs', 'owner', digest(job.owner)))) do
      local id = jobIdIn(member)
      local needsId = call('HGET', key('job', id), 'needs_id')
      jobs, gpus = jobs + 1, gpus + gpusNeededBy(needsId) * nodesInUse(id, needsId)
    end
  end
  return jobs <= (limits.max_running or jobs) and (wanted == 0 or gpus <= (limits.max_gpus or gpus))
end
