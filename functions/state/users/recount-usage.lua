-- Counts again what each user's jobs use now. The counts drift when a worker of the first release changes a job.
-- results: done
--@include ledger
--@include limits

if not reached('reporting') then return reply('done') end

local counted = {}
local function countOf(owner)
  counted[owner] = counted[owner] or { jobs = 0, gpus = 0, weight = 0 }
  return counted[owner]
end

for _, owner in ipairs(call('HKEYS', key('usage'))) do countOf(owner) end
for _, state in ipairs(SLOT_STATES) do
  for _, member in ipairs(call('ZRANGE', key('jobs', 'state', state), 0, -1)) do
    local owner, needsId = unpack(call('HMGET', key('job', jobIdIn(member)), 'owner', 'needs_id'))
    addJob(countOf(owner or ''), jobIdIn(member), needsId, 1)
  end
end

for owner, count in pairs(counted) do
  local usage = loadUsage(owner)
  if usage.jobs ~= count.jobs or usage.gpus ~= count.gpus or usage.weight ~= count.weight then
    usage.jobs, usage.gpus, usage.weight = count.jobs, count.gpus, count.weight
    saveUsage(owner, usage)
  end
end
return reply('done')
