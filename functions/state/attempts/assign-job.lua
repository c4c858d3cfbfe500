-- Gives a ready job to a worker under the next epoch.
-- args: job_id, queue, fence, worker_id, incarnation, slot {job_id, gpus, ram_gb, disk_gb}, ram_gb (all that may be booked),
--       guest? (the id of its token)
-- results: done | needs_changed | job_unavailable | over_limit | worker_unavailable
--@include attempts
--@include guest-marks
--@include limits

if not reached('history') then return reply('rebuilding') end

for field, value in pairs(args.members[1]) do args[field] = value end
local job, epoch = loadJob(args.job_id), tonumber(string.match(args.fence, '^%d+'))
if job and job.fence == args.fence then return reply('done') end
if not job or queueOf(job) ~= args.queue or (job.epoch or 0) + 1 ~= epoch then return reply('job_unavailable') end
if inheritGuestMarks(job) then return reply('needs_changed') end
if not isWithinLimits(job) then return reply('over_limit') end

local function hasRoom()
  local wanted, ram = {}, args.slot.ram_gb
  for _, gpu in ipairs(args.slot.gpus) do wanted[gpu] = true end
  for _, json in pairs(slotsOf(args.worker_id)) do
    local taken = cjson.decode(json)
    ram = ram + taken.ram_gb
    for _, gpu in ipairs(taken.gpus) do
      if wanted[gpu] then return false end
    end
  end
  return ram <= args.ram_gb + 1e-9
end

local worker = loadWorker(args.worker_id)
local available = worker and worker.incarnation == args.incarnation and call('ZSCORE', key('workers', 'available'), args.worker_id)
if not (available and hasRoom()) then return reply('worker_unavailable') end

local attempt = {
  epoch = epoch, fence = args.fence, worker_id = args.worker_id, incarnation = args.incarnation, guest = args.guest,
  generation = ledger.generation, started_at = now, running_at = not worker.require_approval and now or nil,
}
-- What a lost attempt left in the store was kept in case it returned.
if job.hold == 'reclaimable' then scheduleCleanUp(job.job_id) end
addAttempt(job, attempt)
call('HSET', key('worker', args.worker_id, 'slots'), args.fence, cjson.encode(args.slot))
refreshAvailability(args.worker_id, worker)
observe('queue_wait', now - job.queued_at)
updateJob(job, {
  state = attempt.running_at and 'RUNNING' or 'PENDING_REVIEW',
  hold = 'active', fence = args.fence, epoch = epoch, run_deadline = runDeadline(job, attempt),
})
call('ZADD', key('deadlines', 'lease'), now + patienceFor(args.worker_id), args.job_id)
return reply('done')
