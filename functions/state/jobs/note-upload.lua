-- Renews the deadline of a job that waits for its dataset. With `dataset`, records the finished upload.
-- args: job_id, dataset? (JSON text)
-- results: done | not_waiting {state} | gone
--@include jobs

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not job then return replyMissing(args.job_id) end
if args.dataset and job.dataset == args.dataset then return reply('done') end
if job.state ~= 'QUEUED' or not job.awaiting_dataset then
  if args.dataset then scheduleCleanUp(job.job_id) end
  return reply('not_waiting', { state = job.state })
end

if args.dataset then
  updateJob(job, { dataset = args.dataset, awaiting_dataset = false, queued_at = now })
else
  call('ZADD', key('deadlines', 'upload'), now + policy.upload_ms, job.job_id)
end
return reply('done')
