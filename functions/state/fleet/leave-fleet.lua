-- A drained worker signs off. Jobs that it still has a lease on are requeued, with no loss counted against them.
-- args: worker_id, incarnation
-- results: done
--@include attempts

if not reached('history') then return reply('rebuilding') end

local id = args.worker_id
local worker = loadWorker(id)
if not worker or worker.incarnation ~= args.incarnation then return reply('done') end

writeHash(key('worker', id), worker, { mode = 'draining', sequence = LAST_SEQUENCE })
eachLeasedJob(id, function(job, attempt, member)
  dismissMembers(attempt)
  if settleRecordedOutcome(job) then return end
  if job.hold == 'closing' then return endLease(job) end
  endAttempt(job, attempt, 'drained', nameOf(attempt, member) .. ' left')
  requeue(job, {})
end)
call('DEL', key('worker', id, 'slots'))
markSilent(id, worker, true)
return reply('done')
