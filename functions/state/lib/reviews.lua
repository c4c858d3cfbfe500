--@include attempts
-- An attempt waits for review until every member whose worker asks for approval has it. Of several members, each
-- such one has a `review`: waiting, approved or rejected.

-- Those of these ranks, or of all, whose review stands so. An only member's is the attempt's own.
local function membersWithReview(attempt, review, ranks)
  local isAmong, found = {}, {}
  for _, rank in ipairs(ranks or {}) do isAmong[rank] = true end
  local attemptsOwn = attempt.running_at and 'approved' or attempt.outcome == 'rejected' and 'rejected' or 'waiting'
  for _, member in ipairs(membersOf(attempt)) do
    local stands = not attempt.members and attemptsOwn or member.review
    if stands == review and (not ranks or isAmong[member.rank]) then table.insert(found, member) end
  end
  return found
end

-- Requeues the job, and keeps it from the workers of these members.
local function rejectAttempt(job, attempt, members, reason)
  local excluded = { job.rejected_by }
  for _, member in ipairs(members) do
    member.review = 'rejected'
    table.insert(excluded, member.worker_id)
  end
  attempt.rank_at_fault = attempt.members and members[1].rank
  endAttempt(job, attempt, 'rejected', reason)
  dismissMembers(attempt)
  ringMembers(attempt)
  requeue(job, { rejected_by = table.concat(excluded, ',') })
end

-- For a reason: which of several members it is about.
local function onNodes(attempt, members)
  local names = {}
  for i, member in ipairs(members) do names[i] = nameOf(attempt, member) end
  return attempt.members and ' on ' .. table.concat(names, ', ') or ''
end
