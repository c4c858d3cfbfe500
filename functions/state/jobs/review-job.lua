-- Approves or rejects the attempt that waits for review.
-- args: job_id, fence, approve
-- results: done | wrong_state {state} | gone
--@include attempts

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not job then return replyMissing(args.job_id) end

settleRecordedOutcome(job)
local attempt = findAttempt(job, args.fence)
if job.state ~= 'PENDING_REVIEW' or job.fence ~= args.fence then
  local repeated = attempt and (args.approve and attempt.running_at or not args.approve and attempt.outcome == 'rejected')
  return repeated and reply('done') or reply('wrong_state', { state = job.state })
end

if args.approve then
  attempt.running_at = now
  saveAttempt(job, attempt)
  updateJob(job, { state = 'RUNNING', run_deadline = runDeadline(job, attempt) })
  ringWorker(attempt.worker_id)
else
  rejectAttempt(job, 'rejected by its reviewer')
end
return reply('done')
