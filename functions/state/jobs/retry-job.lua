-- Requeues a failed or cancelled job. Its dependents follow through graph-changes.
-- args: job_id, round, operation, checkpoint_id?
-- results: done | wrong_state {state} | dependency_failed {error} | no_checkpoint | not_resumable | gone
--@include graph
--@include checkpoint-order

if not reached('ready') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not job then return replyMissing(args.job_id) end
if job.operation == args.operation then return reply('done') end
if tonumber(job.round or 0) ~= args.round or not hasEnded(job.state) or job.state == 'COMPLETED' then
  return reply('wrong_state', { state = job.state })
end

local inherited = surveyDependencies(job)
if inherited then return reply('dependency_failed', { error = inherited }) end

local refusal = args.checkpoint_id and resumeNextFrom(job, args.checkpoint_id)
if refusal then return reply(refusal) end

updateJob(job, {
  state = 'QUEUED', round = args.round + 1, operation = args.operation, queued_at = now, blocked = isBlocked(job),
  hold = false, error = false, error_code = false, exit_code = false,
  losses = false, lifetime_losses = false, lost_at = false,
})
return reply('done')
