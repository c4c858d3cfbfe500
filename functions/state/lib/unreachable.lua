--@include workers
-- Pairs of workers that failed to connect to each other. Dispatch keeps them out of one attempt for a time, which
-- doubles with each repeat. This is in no record, so after a loss of Redis's data a pair gets another try.

local UNREACHABLE, UNREACHABLE_UNTIL = key('unreachable'), key('unreachable', 'until')
local FIRST_APART_MS, LONGEST_APART_MS = 5000, 600000
-- One attempt can report two thousand pairs.
local REASON_BYTES = 512

local function loadPair(name)
  return decodeOrNil(call('HGET', UNREACHABLE, name))
end

local addresses = {}
local function addressOf(workerId)
  if addresses[workerId] == nil then
    local profile = decodeOrNil(call('HGET', key('worker', workerId), 'profile'))
    addresses[workerId] = profile and profile.address or false
  end
  return addresses[workerId]
end

-- A failure says nothing about a worker that has since come back under another address.
local function hasMoved(pair)
  for i, workerId in ipairs(pair.workers) do
    if addressOf(workerId) and addressOf(workerId) ~= pair.addresses[i] then return true end
  end
  return false
end

local function noteUnreachable(one, other, fence, reason)
  if other.worker_id < one.worker_id then one, other = other, one end
  local name = one.worker_id .. ' ' .. other.worker_id
  local earlier = loadPair(name)
  -- An attempt may report both directions.
  if earlier and earlier.fence == fence then return end
  local apartMs = earlier and not hasMoved(earlier) and math.min(earlier.apart_ms * 2, LONGEST_APART_MS) or FIRST_APART_MS
  call('HSET', UNREACHABLE, name, cjson.encode({
    workers = { one.worker_id, other.worker_id }, addresses = { one.address, other.address },
    fence = fence, reason = string.sub(reason, 1, REASON_BYTES), apart_ms = apartMs,
  }))
  call('ZADD', UNREACHABLE_UNTIL, now + apartMs, name)
end

-- A pair that has not failed again for this long starts over at the shortest time.
local function forgetOldPairs()
  for _, name in ipairs(call('ZRANGEBYSCORE', UNREACHABLE_UNTIL, '-inf', now - LONGEST_APART_MS, 'LIMIT', 0, 1000)) do
    call('HDEL', UNREACHABLE, name)
    call('ZREM', UNREACHABLE_UNTIL, name)
  end
end
