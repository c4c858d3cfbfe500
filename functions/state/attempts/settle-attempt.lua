-- Turns an attempt's recorded outcome into the job's state.
-- args: job_id, fence
-- results: done | nothing_to_settle
--@include attempts

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
return reply(job and job.fence == args.fence and settleRecordedOutcome(job) and 'done' or 'nothing_to_settle')
