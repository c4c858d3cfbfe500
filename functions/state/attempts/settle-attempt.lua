-- Turns an attempt's recorded outcome into the job's state, and says what is left to do.
-- args: job_id, fence
-- results: done | nothing_to_settle, both with {unrecorded?, concerns_dependents, wants_dispatch}
--@include attempts
--@include dispatch

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
local isSettled = job and job.fence == args.fence and settleRecordedOutcome(job)
return reply(isSettled and 'done' or 'nothing_to_settle', {
  unrecorded = unrecordedSnapshotOf(job),
  concerns_dependents = call('EXISTS', key('graph-changes')) == 1,
  wants_dispatch = wantsDispatch(),
})
