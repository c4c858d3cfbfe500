-- Approves or rejects the attempt that waits for review, for some or all of its members.
-- args: job_id, fence, approve, ranks?
-- results: done | not_asked (none of these members asks for approval) | wrong_state {state} | gone
--@include reviews

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not job then return replyMissing(args.job_id) end

if job.state == 'PENDING_REVIEW' then settleRecordedOutcome(job) end
local attempt = findAttempt(job, args.fence)
if job.state ~= 'PENDING_REVIEW' or job.fence ~= args.fence then
  local repeated = attempt and #membersWithReview(attempt, args.approve and 'approved' or 'rejected', args.ranks) > 0
  return repeated and reply('done') or reply('wrong_state', { state = job.state })
end

local waiting, approved = membersWithReview(attempt, 'waiting', args.ranks), membersWithReview(attempt, 'approved', args.ranks)
if #waiting + #approved == 0 then return reply('not_asked') end

if not args.approve then
  -- A reviewer may think again while the job waits for another.
  local members = #waiting > 0 and waiting or approved
  rejectAttempt(job, attempt, members, 'rejected by its reviewer' .. onNodes(attempt, members))
elseif #waiting > 0 then
  local isLast = #waiting == #membersWithReview(attempt, 'waiting')
  for _, member in ipairs(waiting) do member.review = 'approved' end
  attempt.running_at = isLast and now or nil
  saveAttempt(job, attempt)
  updateJob(job, isLast and { state = 'RUNNING', run_deadline = runDeadline(job, attempt) } or {})
  if isLast then ringMembers(attempt) end
end
return reply('done')
