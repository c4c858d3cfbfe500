-- Moves the job's pointer to a checkpoint whose packs and manifest are in the store.
-- args: job_id, fence, checkpoint (the number in its id rises within the attempt)
-- results: done {snapshot} | fenced | unknown
--@include attempt-facts

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
local attempt = job and findAttempt(job, args.fence)
if attempt and (attempt.checkpoint_number or 0) >= numberOf(args.checkpoint) then return reply('done', { snapshot = snapshotOf(job) }) end
if not hasLease(job, args.fence) or attempt.reported then return refuse(job, args.job_id, args.fence, 'checkpoint') end

local changes = addCheckpoint(job, attempt, args.checkpoint, false)
saveAttempt(job, attempt)
updateJob(job, changes)
return reply('done', { snapshot = snapshotOf(job) })
