-- Requeues a failed or cancelled job. Its dependents follow through graph-changes.
-- Workers whose review of the job expired may be given it again. That alone is also done for a queued job.
-- args: job_id, round, operation, unreviewed_by, checkpoint_id?
-- results: done | wrong_state {state} | dependency_failed {error} | no_checkpoint | not_resumable | gone
--@include graph
--@include checkpoint-order

if not reached('ready') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not job then return replyMissing(args.job_id) end
if job.operation == args.operation then return reply('done') end

local askedAgain, refusers = {}, {}
for _, workerId in ipairs(args.unreviewed_by) do askedAgain[workerId] = true end
for workerId in string.gmatch(job.rejected_by or '', '[^,]+') do
  if not askedAgain[workerId] then table.insert(refusers, workerId) end
end
local rejectedBy = #refusers > 0 and table.concat(refusers, ',')

if tonumber(job.round or 0) ~= args.round then return reply('wrong_state', { state = job.state }) end
if job.state == 'QUEUED' and #args.unreviewed_by > 0 and not args.checkpoint_id then
  updateJob(job, { round = args.round + 1, operation = args.operation, rejected_by = rejectedBy })
  return reply('done')
end
if not hasEnded(job.state) or job.state == 'COMPLETED' then return reply('wrong_state', { state = job.state }) end

local inherited = surveyDependencies(job)
if inherited then return reply('dependency_failed', { error = inherited }) end

local refusal = args.checkpoint_id and resumeNextFrom(job, args.checkpoint_id)
if refusal then return reply(refusal) end

updateNeededFormat(job)
updateJob(job, {
  state = 'QUEUED', round = args.round + 1, operation = args.operation, queued_at = now, blocked = isBlocked(job),
  hold = false, error = false, error_code = false, exit_code = false,
  losses = false, lifetime_losses = false, lost_at = false, rejected_by = rejectedBy,
})
return reply('done')
