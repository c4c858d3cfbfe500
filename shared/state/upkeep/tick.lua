-- Shows that the control plane is running, and says what is due.
-- args: policy (JSON text), api, handlers (the parts that the caller runs)
-- results: done {phase, due, next_ms}
--@include ledger

local changes = {}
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
  due.dispatch = call('EXISTS', key('lines'), key('workers', 'available')) == 2 or nil
end

local tasks = {}
for task in pairs(due) do table.insert(tasks, task) end
return reply('done', { phase = phase, due = tasks, next_ms = nextMs })
