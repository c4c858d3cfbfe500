-- What the store has yet to learn about a job.
-- args: job_id
-- results: done {snapshot} | purged {revision} | recorded
--@include jobs

if not reached('history') then return reply('rebuilding') end
if not call('ZSCORE', key('unrecorded'), args.job_id) then return reply('recorded') end

local job = loadJob(args.job_id)
if job then return reply('done', { snapshot = snapshotOf(job) }) end
return reply('purged', { revision = tonumber(call('HGET', key('purged'), args.job_id)) })
