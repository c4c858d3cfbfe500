-- Moves the deadlines after Redis's clock has stepped. Workers of the first release write deadlines by the bare
-- clock, so the deadlines must follow it, and no offset can hide the step.
-- args: step_ms (negative for back), within_ms (how long ago it may have happened), steps (as the caller saw it)
-- results: done | adjusted (another control plane was first)
--@include attempts
--@include unreachable

local BATCH_MS = 10000

if (tonumber(ledger.clock_steps) or 0) ~= args.steps then return reply('adjusted') end

-- A step counts as an outage: whatever is due gets its whole length again.
local changes = { clock_steps = args.steps + 1, latest_time = now, resumed_at = now, api_resumed_at = now }
for _, field in ipairs({ 'tick_at', 'api_tick_at', 'lead_until' }) do
  if ledger[field] then changes[field] = math.min(now, tonumber(ledger[field])) end
end
writeHash(key('ledger'), ledger, changes)

local function allIn(index)
  return call('ZRANGE', index, 0, -1)
end

-- A time-out cannot start over, so it keeps the time that it had left.
for _, id in ipairs(allIn(key('deadlines', 'run'))) do
  local job = loadJob(id)
  local age = now - currentAttempt(job).running_at
  if age < 0 or age > args.within_ms then
    local moved = { run_deadline = job.run_deadline + args.step_ms }
    -- Until a rebuild has compared the job with the store, a new revision would hide a later record.
    if reached('reporting') then updateJob(job, moved) else writeHash(key('job', id), job, moved) end
    call('ZADD', key('deadlines', 'run'), job.run_deadline, id)
  end
end
if args.step_ms > 0 then return reply('done') end

for _, id in ipairs(allIn(key('deadlines', 'heartbeat'))) do
  local worker = loadWorker(id)
  writeHash(key('worker', id), worker, { seen_at = math.min(now, tonumber(worker.seen_at)), closed_at = false })
  call('ZADD', key('deadlines', 'heartbeat'), 'LT', now + math.floor(worker.interval_ms * 1.25), id)
end
for _, id in ipairs(allIn(key('deadlines', 'lease'))) do
  local job = loadJob(id)
  local attempt = currentAttempt(job)
  for _, member in ipairs(membersOf(attempt)) do shortenLease(job, attempt, member, fullLease(attempt, member)) end
end
for _, name in ipairs(allIn(UNREACHABLE_UNTIL)) do
  call('ZADD', UNREACHABLE_UNTIL, 'LT', now + loadPair(name).apart_ms, name)
end
for index, length in pairs({ [key('deadlines', 'batch')] = BATCH_MS, [key('workers', 'departed')] = FORGET_AFTER_MS }) do
  for _, id in ipairs(allIn(index)) do call('ZADD', index, 'LT', now + length, id) end
end

-- These can be long, so one command makes all of each due. The sweep then renews the deadlines, and does the chores.
for _, name in ipairs({ 'deadlines:review', 'deadlines:upload', 'deadlines:group', 'unrecorded', 'unstored-logs', 'unread-logs', 'clean-ups', 'due-series', 'bundles' }) do
  call('ZUNIONSTORE', key(name), 1, key(name), 'WEIGHTS', 0)
end
return reply('done')
