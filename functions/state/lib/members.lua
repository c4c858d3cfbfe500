--@include job-indexes
--@include workers
-- The members of an attempt, and when their leases run out. Only an attempt on several nodes lists `members`, and
-- keeps their deadlines in a sorted set of its job's, by rank. The earliest of those is the job's own deadline.

local LEASES = key('deadlines', 'lease')

local function membersOf(attempt)
  return attempt.members or { { rank = 0, worker_id = attempt.worker_id, incarnation = attempt.incarnation } }
end

local function memberAt(attempt, rank)
  return membersOf(attempt)[(rank or 0) + 1]
end

local function memberOn(attempt, workerId)
  for _, member in ipairs(membersOf(attempt)) do
    if member.worker_id == workerId then return member end
  end
end

-- The member that this process of a worker was given, if any.
local function memberRunBy(attempt, process)
  local member = memberOn(attempt, process.worker_id)
  return member and member.incarnation == process.incarnation and member or nil
end

-- As the subject of an attempt's `reason`.
local function nameOf(attempt, member)
  return attempt.members and 'node ' .. member.rank .. ' (' .. member.worker_id .. ')' or 'its worker'
end

-- The worker that was lost, stalled or could not start.
local function workerAtFault(attempt)
  return memberAt(attempt, attempt.rank_at_fault).worker_id
end

local function isClaimedByAll(attempt)
  for _, member in ipairs(attempt.members or {}) do
    if member.unclaimed_slot and not attempt.script_started_at then return false end
  end
  return attempt.log_base ~= nil
end

local function ringMembers(attempt)
  for _, member in ipairs(membersOf(attempt)) do ringWorker(member.worker_id) end
end

-- Frees the attempt's slots. Several members are also told, since one that is not would wait for the others.
local function dismissMembers(attempt)
  for _, member in ipairs(membersOf(attempt)) do freeSlot(member.worker_id, attempt.fence) end
  if attempt.members then ringMembers(attempt) end
end

-- The more a move would throw away, the longer the lease.
local function leaseLength(attempt, least)
  local stake = now - attempt.started_at
  if attempt.last_checkpoint_at and attempt.script_started_at then
    stake = now - attempt.last_checkpoint_at + attempt.script_started_at - attempt.started_at
  end
  return math.max(least, math.min(math.floor(stake / 10), policy.lease_ms))
end

local function fullLease(attempt, member)
  return leaseLength(attempt, patienceFor(member.worker_id))
end

-- The sorted set that holds a member's deadline, and its name there.
local function leaseEntry(job, attempt, member)
  if attempt.members then return memberLeasesOf(job), member.rank end
  return LEASES, job.job_id
end

local function followEarliestLease(job, attempt)
  if not attempt.members then return end
  call('ZADD', LEASES, call('ZRANGE', memberLeasesOf(job), 0, 0, 'WITHSCORES')[2], job.job_id)
end

local function renewLease(job, attempt, member)
  local index, name = leaseEntry(job, attempt, member)
  call('ZADD', index, now + fullLease(attempt, member), name)
  followEarliestLease(job, attempt)
end

local function shortenLease(job, attempt, member, length)
  if attempt.members then call('ZADD', memberLeasesOf(job), 'XX', 'LT', now + length, member.rank) end
  call('ZADD', LEASES, 'LT', now + length, job.job_id)
end

-- Starts the leases of several members, and books the slots of those that have yet to claim. This also follows a
-- loss of Redis's data, when a member that has claimed brings its own slot back in its ticket.
local function seatMembers(job, attempt)
  if not attempt.members or call('EXISTS', memberLeasesOf(job)) == 1 then return end
  for _, member in ipairs(attempt.members) do
    renewLease(job, attempt, member)
    if member.unclaimed_slot then bookSlot(member.worker_id, attempt.fence, member.unclaimed_slot) end
  end
end

-- For a job whose deadline has passed: the members whose leases have run out, and not through an outage.
local function lapsedMembers(job, attempt)
  seatMembers(job, attempt)
  local lapsed = {}
  for _, rank in ipairs(attempt.members and dueIn(memberLeasesOf(job), -1) or { 0 }) do
    local member = memberAt(attempt, rank)
    local index, name = leaseEntry(job, attempt, member)
    if not renewForWorker(index, name, fullLease(attempt, member), loadWorker(member.worker_id)) then
      table.insert(lapsed, member)
    end
  end
  followEarliestLease(job, attempt)
  return lapsed
end
