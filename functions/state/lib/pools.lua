--@include ledger

local function poolsEra()
  return (ledger.generation or '') .. ' ' .. (ledger.clock_steps or 0)
end

-- Whether a control plane that has this pool in its file has swept it lately.
local function isTended(pool)
  return now - (tonumber(call('HGET', key('pools', 'swept'), pool)) or 0) < policy.lease_ms
end

local function isRetired(workerId)
  return call('SISMEMBER', key('pools', 'retired'), workerId) == 1
end
