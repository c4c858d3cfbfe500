-- The ledger says whether Redis's data can be believed, and holds the control plane's timing policy.
--@include pace

local STATE_FORMAT = 1
local PHASES = { lost = 0, loading = 1, reporting = 2, history = 3, ready = 4 }

local ledger = readHash(key('ledger')) or {}
local policy = decodeOrNil(ledger.policy) or {}
local runId = string.match(call('INFO', 'server'), 'run_id:(%x+)')
-- Another run of Redis, or another server, may have forgotten anything.
local phase = ledger.run_id == runId and ledger.phase or 'lost'

if (tonumber(ledger.format) or 0) > STATE_FORMAT then
  return reply('newer_format', { found = tonumber(ledger.format), known = STATE_FORMAT })
end

-- During a head start, a job that has been checked against the store is ahead of the rebuild's phase.
-- It is no phase, so that the scripts of the first release, which check no job, keep waiting.
local function hasHeadStart()
  return phase ~= 'lost' and ledger.head_start == ledger.generation
end

-- Whether a script may act on this job as in that phase. If only the job's check is missing, it asks for that.
local function reachedFor(jobId, wanted)
  if PHASES[phase] >= PHASES[wanted] then return true end
  if not jobId or wanted == 'ready' or not hasHeadStart() then return false end
  if call('SISMEMBER', key('checked'), jobId) == 1 then return true end
  call('SADD', key('to-check'), jobId)
  return false
end

-- The same for the script's own `job_id`, if it has one. Such a script must change no other job, and read only that
-- job's dependencies. No script may give a job a revision before `reporting`, unchecked: that would hide a later record.
local function reached(wanted)
  return reachedFor(args.job_id, wanted)
end

local function isGap(lastTick)
  return lastTick ~= nil and now - tonumber(lastTick) > policy.tick_ms * 2.5
end

-- Since when others have been able to renew their deadlines. `viaApi` is for those who need the API to do so.
local function reachableSince(viaApi)
  local since = tonumber(ledger.resumed_at) or 0
  if not viaApi then return since end
  if isGap(ledger.api_tick_at) then return now end
  return math.max(since, tonumber(ledger.api_resumed_at) or 0)
end

-- How long a worker may be silent, however little is at stake.
local function patienceFor(workerId)
  local intervalMs, viaApi = unpack(call('HMGET', key('worker', workerId), 'interval_ms', 'via_api'))
  return math.max(policy.min_lease_ms, (tonumber(intervalMs) or 0) * 2 + (viaApi and timeToReconnect() or 0))
end

-- After an outage a deadline gets its whole length again. Returns true if it was moved.
local function renewAfterOutage(index, member, length, viaApi)
  local renewed = reachableSince(viaApi) + length
  if renewed <= now then return false end
  call('ZADD', index, renewed, member)
  return true
end

-- The same for a worker's deadline, unless it has been heard from since the outage.
local function renewForWorker(index, member, length, worker)
  local viaApi = worker and worker.via_api
  local isHeard = worker and tonumber(worker.seen_at) > reachableSince(viaApi)
  -- The first to come back got their leases while the fleet still looked small.
  if isHeard then length = viaApi and timeToReconnect() or 0 end
  return renewAfterOutage(index, member, length, viaApi)
end

-- For a sweep that may run before the first tick after an outage. Each gap is forgiven once.
local function noticeGap()
  if isGap(ledger.tick_at) and ledger.forgiven_tick ~= ledger.tick_at then
    writeHash(key('ledger'), ledger, { resumed_at = now, forgiven_tick = ledger.tick_at })
  end
end
