-- Gives a ready job to its workers under the next epoch: to all of them, or to none.
-- args: job_id, queue, fence, members (by rank) [{worker_id, incarnation, address?, slot {job_id, gpus, ram_gb, disk_gb},
--       ram_gb (all that may be booked), guest? (the id of its token), pool?}]
-- results: done | needs_changed | job_unavailable | wrong_members | over_limit | worker_unavailable
--@include attempts
--@include guest-marks
--@include limits

if not reached('history') then return reply('rebuilding') end

local leader, nodes = args.members[1], #args.members

-- The members trust each other, so a guest shares an attempt only with workers of its own token.
local function mayRunTogether(needs)
  if nodes > (needs.nodes or 1) or nodes < (needs.min_nodes or needs.nodes or 1) then return false end
  local isMember = {}
  for _, member in ipairs(args.members) do
    if isMember[member.worker_id] or member.guest ~= leader.guest or (nodes > 1 and not member.address) then return false end
    isMember[member.worker_id] = true
  end
  return true
end

local function hasRoom(member)
  local wanted, ram = {}, member.slot.ram_gb
  for _, gpu in ipairs(member.slot.gpus) do wanted[gpu] = true end
  for _, json in pairs(slotsOf(member.worker_id)) do
    local taken = cjson.decode(json)
    ram = ram + taken.ram_gb
    for _, gpu in ipairs(taken.gpus) do
      if wanted[gpu] then return false end
    end
  end
  return ram <= member.ram_gb + 1e-9
end

local job, epoch = loadJob(args.job_id), tonumber(string.match(args.fence, '^%d+'))
if job and job.fence == args.fence then return reply('done') end
if not job or queueOf(job) ~= args.queue or (job.epoch or 0) + 1 ~= epoch then return reply('job_unavailable') end
if inheritGuestMarks(job) or updateNeededFormat(job) then return reply('needs_changed') end
if not mayRunTogether(needsOf(job.needs_id)) then return reply('wrong_members') end
if not isWithinLimits(job, nodes) then return reply('over_limit') end

local members, needsReview = {}, false
for i, member in ipairs(args.members) do
  local worker = loadWorker(member.worker_id)
  local available = worker and worker.incarnation == member.incarnation and call('ZSCORE', key('workers', 'available'), member.worker_id)
  if not (available and hasRoom(member)) then return reply('worker_unavailable') end
  needsReview = needsReview or worker.require_approval
  members[i] = {
    rank = i - 1, worker_id = member.worker_id, incarnation = member.incarnation, address = member.address,
    unclaimed_slot = cjson.encode(member.slot), review = worker.require_approval and 'waiting',
  }
end

local attempt = {
  epoch = epoch, fence = args.fence, worker_id = leader.worker_id, incarnation = leader.incarnation, guest = leader.guest,
  members = nodes > 1 and members or nil,
  generation = ledger.generation, started_at = now, running_at = not needsReview and now or nil,
}
-- What a lost attempt left in the store was kept in case it returned.
if job.hold == 'reclaimable' then scheduleCleanUp(job.job_id) end
addAttempt(job, attempt)
observe('queue_wait', now - job.queued_at)
updateJob(job, {
  state = attempt.running_at and 'RUNNING' or 'PENDING_REVIEW',
  hold = 'active', fence = args.fence, epoch = epoch, run_deadline = runDeadline(job, attempt),
})
for _, member in ipairs(members) do
  bookSlot(member.worker_id, args.fence, member.unclaimed_slot)
  renewLease(job, attempt, member)
  if leader.pool then call('HSET', key('worker', member.worker_id), 'assigned_at', now) end
end
return reply('done')
