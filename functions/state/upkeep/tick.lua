-- Shows that the control plane is running, and says what is due.
-- args: policy (JSON text), api, handlers (the parts that the caller runs)
-- results: done {phase, due, next_ms, clock: {now, latest, steps}}
--@include dispatch
--@include ledger

-- The latest time that a tick has seen. It is ahead of the clock from a step back until adjust-to-clock has run.
local latest = math.max(now, tonumber(ledger.latest_time or ledger.tick_at) or 0)

local changes = { latest_time = latest }
if args.handlers or not ledger.policy then
  changes.policy, policy = args.policy, cjson.decode(args.policy)
end
if args.api then
  changes.api_tick_at = now
  if isGap(ledger.api_tick_at) then changes.api_resumed_at = now end
end
if args.handlers then
  changes.tick_at = now
  if isGap(ledger.tick_at) then changes.resumed_at = now end
end
writeHash(key('ledger'), ledger, changes)

local due, nextMs = {}, policy.tick_ms

local function watch(task, index)
  local earliest = tonumber(call('ZRANGE', index, 0, 0, 'WITHSCORES')[2])
  if not earliest then return end
  if earliest <= now then due[task] = true else nextMs = math.min(nextMs, earliest - now) end
end

if args.handlers and reached('history') then
  for _, kind in ipairs({ 'heartbeat', 'lease', 'review', 'run', 'back-off' }) do watch('stale-recovery', key('deadlines', kind)) end
  watch('upload-expiry', key('deadlines', 'upload'))
  watch('groups', key('deadlines', 'group'))
  watch('graph', key('graph-changes'))
  watch('records', key('unrecorded'))
  watch('records', key('unstored-logs'))
  watch('metrics', key('unread-logs'))
  if reached('ready') then
    watch('notices', key('due-series'))
    if call('EXISTS', key('dissolving')) == 0 then watch('bundles', key('bundles')) end
  end
end
if args.handlers and (reached('history') or hasHeadStart()) then due.dispatch = wantsDispatch() or nil end

local tasks = {}
for task in pairs(due) do table.insert(tasks, task) end
local reading = { now = now, latest = latest, steps = tonumber(ledger.clock_steps) or 0 }
return reply('done', { phase = phase, due = tasks, next_ms = nextMs, clock = reading })
