local FORGET_AFTER_MS = 600000
local MOST_LOST = 200
-- Of a worker that has signed off, so that no heartbeat that is still on its way brings it back.
local LAST_SEQUENCE = 2 ^ 40

local function loadWorker(id)
  return readHash(key('worker', id))
end

-- The id of the token that the worker joined with, if any.
local function tokenOf(worker)
  if worker.confined and worker.confined == worker.incarnation then return worker.token_id end
  local tokenId = worker.profile and cjson.decode(worker.profile).joined_with
  return type(tokenId) == 'string' and tokenId or nil
end

local function isConnected(workerId)
  return call('PUBSUB', 'NUMSUB', key('worker', workerId))[2] > 0
end

-- Makes the worker send a heartbeat now. The reply to that carries the news.
local function ringWorker(workerId)
  call('PUBLISH', key('worker', workerId), '')
end

local function slotsOf(workerId)
  return readHash(key('worker', workerId, 'slots')) or {}
end

-- Keeps the set of workers that can take a job. Returns whether this one can.
local function refreshAvailability(workerId, worker)
  worker = worker or loadWorker(workerId) or {}
  local available = worker.mode == 'active' and worker.slots ~= nil and not worker.problem and not worker.silent
    and call('HLEN', key('worker', workerId, 'slots')) < tonumber(worker.slots)
  if available then
    call('ZADD', key('workers', 'available'), 0, workerId)
  else
    call('ZREM', key('workers', 'available'), workerId)
  end
  return available
end

-- A pause or cordon has a key of its own, because a drain overwrites the worker's mode and its hash is soon forgotten.
local function keepMode(workerId, mode)
  if mode == 'paused' or mode == 'cordoned' then call('SET', key('worker', workerId, 'kept-mode'), mode) end
end

local function keptMode(workerId)
  return call('GET', key('worker', workerId, 'kept-mode'))
end

local function bookSlot(workerId, fence, slotJson)
  if call('HSETNX', key('worker', workerId, 'slots'), fence, slotJson) == 1 then refreshAvailability(workerId) end
end

local function freeSlot(workerId, fence)
  if call('HDEL', key('worker', workerId, 'slots'), fence) == 1 then refreshAvailability(workerId) end
end

local function forgetLoss(workerId)
  call('ZREM', key('workers', 'lost'), workerId)
  call('HDEL', key('workers', 'losses'), workerId)
end

-- Kept apart from the worker's hash, which is forgotten long before somebody may come to look.
local function noteLoss(workerId, worker)
  local loss = { worker_id = workerId, seen_at = worker.seen_at, profile = worker.profile }
  call('HSET', key('workers', 'losses'), workerId, cjson.encode(loss))
  call('ZADD', key('workers', 'lost'), now, workerId)
  for _, oldest in ipairs(call('ZRANGE', key('workers', 'lost'), 0, -MOST_LOST - 1)) do forgetLoss(oldest) end
end

-- Nil if the worker has been heard since. Its return cannot remove the note, since one of the first release would not.
local function lossOf(workerId)
  local loss = decodeOrNil(call('HGET', key('workers', 'losses'), workerId))
  local seenAt = call('HGET', key('worker', workerId), 'seen_at')
  if loss and (not seenAt or seenAt == loss.seen_at) then return loss end
end

-- The worker is no longer listed or given jobs. Its hash lingers, so that an old process learns it was replaced.
local function markSilent(workerId, worker, signedOff)
  if signedOff then forgetLoss(workerId) elseif worker.profile then noteLoss(workerId, worker) end
  writeHash(key('worker', workerId), worker, { silent = true })
  call('ZREM', key('workers', 'live'), workerId)
  call('ZREM', key('workers', 'available'), workerId)
  call('ZREM', key('deadlines', 'heartbeat'), workerId)
  call('ZADD', key('workers', 'departed'), 'NX', now + FORGET_AFTER_MS, workerId)
end
