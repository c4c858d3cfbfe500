-- args: job_id, round (a repeat that arrives after a retry must not cancel again), operation, orphaned?
--       With `orphaned`, only a queued job is cancelled, and only while its group's driver is away.
-- results: done {unrecorded?} | wrong_state {state} | gone
--@include attempts

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not job then return replyMissing(args.job_id) end
if job.operation == args.operation then return reply('done', { unrecorded = unrecordedSnapshotOf(job) }) end
if tonumber(job.round or 0) ~= args.round then return reply('wrong_state', { state = job.state }) end

settleRecordedOutcome(job)
if hasEnded(job.state) then return reply('wrong_state', { state = job.state }) end

local changes = { operation = args.operation }
if args.orphaned then
  local lease = decodeOrNil(call('HGET', key('group-leases'), groupKeyOf(job.owner, job.group)))
  if job.state ~= 'QUEUED' or not (lease and lease.released_at) then return reply('wrong_state', { state = job.state }) end
  changes.error = "cancelled because its group's driver went away"
end
stopJob(job, 'CANCELLED', 'cancelled', changes)
return reply('done', { unrecorded = snapshotOf(job) })
