-- Whether an attempt may still read its inputs and upload.
-- args: job_id, fence
-- results: done {depends_on?} | fenced | unknown
--@include attempts

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not hasLease(job, args.fence) then return refuse(job, args.job_id, args.fence) end
if currentAttempt(job).reported then return reply('fenced') end
return reply('done', { depends_on = job.depends_on })
