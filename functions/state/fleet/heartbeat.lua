-- Registers a worker, renews its leases, and tells it what has changed.
-- args: worker_id, incarnation, sequence, interval_ms, mode, leaving, cordon?, via_api, profile?,
--       attempts [{job_id, fence, facts, claim?}], joined_with?, confined?, guest?, pool?, replaces?
-- results: done {mode, needs_profile, wants_dispatch, verdicts, assignments, hand_offs, interval_ms, kept?} | replaced | stale
--@include attempt-facts
--@include adoption
--@include limits
--@include pools

local id = args.worker_id
local slotsKey = key('worker', id, 'slots')
local worker = loadWorker(id) or {}
local changes = { sequence = args.sequence, seen_at = now, silent = false, closed_at = false }

-- The later process has the id, except that a confined worker neither takes nor keeps one that another token uses.
-- `confined` and `relayed` hold an incarnation and not a flag, since a worker of the first release would not clear one.
local function mayTakeOver()
  local isLater = tonumber(args.incarnation) > tonumber(worker.incarnation)
  if tokenOf(worker) == args.joined_with then return isLater end
  if args.confined then return args.replaces == worker.incarnation end
  return isLater or worker.confined == worker.incarnation
end

local function loseToRestart(job, attempt, member)
  loseAttempt(job, attempt, { member }, 'was restarted', false)
end

-- The worker cordoned itself, and no admin has changed its mode since. `own_cordon` holds their count of commands then.
local function hasOwnCordon()
  return worker.mode == 'cordoned' and tonumber(worker.own_cordon) == tonumber(worker.commands or 0)
end

if worker.incarnation == args.incarnation then
  if args.sequence < tonumber(worker.sequence) then return reply('stale') end
elseif worker.incarnation and not mayTakeOver() then
  return reply('replaced')
else
  if worker.incarnation then
    if not reached('history') then return reply('stale') end
    eachLeasedJob(id, loseToRestart)
    call('DEL', slotsKey)
    ringWorker(id)
  end
  changes.incarnation, changes.profile, changes.slots = args.incarnation, false, false
  changes.via_api = args.via_api
  changes.confined, changes.token_id = args.confined and args.incarnation or false, args.joined_with or false
  -- An admin's pause or cordon outlasts a restart of the worker, and a loss of Redis's data.
  changes.mode = worker.mode ~= 'draining' and not hasOwnCordon() and worker.mode or keptMode(id) or args.mode
  changes.own_cordon = false
end

if args.via_api then countInPace(id) end
changes.interval_ms = math.max(args.interval_ms, args.via_api and fleetPace() or 0)
if args.via_api and isConnected(id) then changes.relayed = args.incarnation end
if not hasOwnCordon() then keepMode(id, changes.mode or worker.mode) end
local hasAskedBefore = worker.own_cordon and changes.own_cordon ~= false
if args.cordon and not hasAskedBefore and (changes.mode or worker.mode) == 'active' then
  changes.mode, changes.own_cordon = 'cordoned', worker.commands or 0
end
-- A machine may join just as its pool gives it up.
if args.leaving or (args.pool and isRetired(id)) then changes.mode = 'draining' end
if args.profile then
  local profile = cjson.decode(args.profile)
  changes.profile, changes.slots, changes.require_approval = args.profile, profile.slots, profile.require_approval
  changes.problem = profile.problem ~= cjson.null
end
writeHash(key('worker', id), worker, changes)
if worker.profile then call('ZADD', key('workers', 'live'), 0, id) end
call('ZREM', key('workers', 'departed'), id)
call('ZADD', key('deadlines', 'heartbeat'), now + math.floor(changes.interval_ms * 1.25), id)

local function renew(job, attempt, member, report)
  if report.claim and (member.unclaimed_slot or not attempt.log_base) then
    -- Redis forgot the claim, and perhaps the approval before it.
    member.unclaimed_slot = nil
    attempt.log_base, attempt.running_at = attempt.log_base or report.claim.log_base, report.claim.running_at
    saveAttempt(job, attempt)
    if job.hold == 'active' then restoreLease(job, attempt, {}) end
  end
  if member.rank == 0 then noteFacts(job, attempt, report.facts) end
  seatMembers(job, attempt)
  renewLease(job, attempt, member)
  if job.hold == 'closing' then return attempt.outcome end
  return job.state == 'PENDING_REVIEW' and 'in_review' or 'run'
end

-- For a job that Redis lacks. A rebuild from any store but the attempt's own says nothing about it.
local function isGoneForGood(report)
  if wasPurged(report.job_id) then return true end
  local storeId = report.claim and report.claim.store_id
  return reached('ready') and storeId and string.find(ledger.rebuilt_from or '', storeId, 1, true)
end

-- Returns the verdict, and with a lease also the rank.
local function verdictOn(report)
  if not reachedFor(report.job_id, 'reporting') then return 'unknown' end
  local job = loadJob(report.job_id)
  if not job then return isGoneForGood(report) and 'superseded' or 'unknown' end

  if not findAttempt(job, report.fence) then
    -- A claim comes from a ticket. Without one, anybody could name the fence; but another member may yet bring one.
    if not report.claim then return (needsOf(job.needs_id).nodes and not reached('history')) and 'unknown' or 'superseded' end
    local forgotten = forgottenAttempt(args, report)
    if mayAdopt(job, report.claim) then adopt(job, forgotten) else disown(job, forgotten) end
  end
  local attempt, position = findAttempt(job, report.fence)
  local member = memberRunBy(attempt, args)
  if not member then return 'superseded' end
  if job.fence == report.fence and job.hold == 'reclaimable' then
    -- Another job of its owner's may have started in its place.
    if not attempt.members and isWithinLimits(job, 1) then reclaim(job, attempt) else endLease(job) end
  end
  if hasLease(job, report.fence) and not attempt.reported then return renew(job, attempt, member, report), member.rank end
  countRefusal(job, attempt, position, 'heartbeat', member.rank)
  return (attempt.reported and not member.lost) and 'finished' or 'superseded'
end

local wasAvailable = call('ZSCORE', key('workers', 'available'), id)
local verdicts, occupied, assignments, handOffs, freed = {}, {}, {}, {}, false
for i, report in ipairs(args.attempts) do
  local verdict, rank = verdictOn(report)
  verdicts[i] = verdict
  -- Rank 0 passes a hand-off on to the other members.
  local asked = rank == 0 and (verdict == 'run' or verdict == 'in_review') and decodeOrNil(call('HGET', key('preemptions'), report.fence))
  if asked then table.insert(handOffs, { fence = report.fence, reason = asked.reason, within_ms = math.max(0, asked.by - now) }) end
  -- Even a superseded script occupies its slot and GPUs until it is gone.
  occupied[report.fence] = verdicts[i] ~= 'finished'
  if occupied[report.fence] and report.claim then call('HSETNX', slotsKey, report.fence, cjson.encode(report.claim.slot)) end
end
for fence, json in pairs(slotsOf(id)) do
  local jobId = not occupied[fence] and cjson.decode(json).job_id
  if jobId and reachedFor(jobId, 'reporting') then
    local job = loadJob(jobId)
    local attempt = hasLease(job, fence) and not job.outcome and currentAttempt(job)
    local member = attempt and memberOn(attempt, id)
    if member and member.incarnation == args.incarnation then
      table.insert(assignments, { job_id = jobId, fence = fence, rank = member.rank })
    elseif member then
      -- After a loss of Redis's data, the slot was booked for a process that never reported.
      if reached('history') then loseToRestart(job, attempt, member) end
    else
      call('HDEL', slotsKey, fence)
      freed = true
      -- It may have uploaded more after the sweep last looked.
      if job or wasPurged(jobId) then scheduleCleanUp(jobId) end
    end
  end
end

local available = refreshAvailability(id, worker)
return reply('done', {
  mode = worker.mode,
  needs_profile = not worker.profile,
  wants_dispatch = available and (freed or not wasAvailable or args.profile ~= nil) and call('EXISTS', key('lines')) == 1,
  verdicts = verdicts,
  assignments = assignments,
  hand_offs = handOffs,
  kept = args.pool and isTended(args.pool),
  interval_ms = changes.interval_ms,
})
