-- Looks at workers whose heartbeat is overdue. One whose connection has closed gets shorter leases.
-- results: done {checked}
--@include attempts

local CLOSED_LEASE_MS = 1000

if not reached('history') then return reply('done', { checked = 0 }) end
noticeGap()

local deadlines = key('deadlines', 'heartbeat')
local closedLease = math.min(CLOSED_LEASE_MS, policy.min_lease_ms)

local function check(id, worker)
  local patience = patienceFor(id)
  if renewForWorker(deadlines, id, patience, worker) then return end

  -- A joined worker is `relayed` until a control plane has seen it hang up. The loss of that control plane is not its own.
  if isConnected(id) or worker.relayed == worker.incarnation then
    writeHash(key('worker', id), worker, { closed_at = false })
  elseif not worker.closed_at then
    writeHash(key('worker', id), worker, { closed_at = now })
    eachLeasedJob(id, function(job, attempt, member)
      shortenLease(job, attempt, member, leaseLength(attempt, closedLease))
    end)
  end

  local givenUpAt = math.min(worker.seen_at + patience, worker.closed_at and worker.closed_at + closedLease or math.huge)
  if givenUpAt <= now then return markSilent(id, worker) end
  call('ZADD', deadlines, math.min(givenUpAt, now + policy.tick_ms), id)
end

local ids = dueIn(deadlines, 100)
for _, id in ipairs(ids) do check(id, loadWorker(id)) end
return reply('done', { checked = #ids })
