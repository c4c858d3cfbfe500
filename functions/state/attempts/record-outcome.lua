-- Records how an attempt ended, together with its last checkpoint. From here on the outcome is final.
-- Any member's report ends the attempt for all, but only rank 0's facts count.
-- args: job_id, fence, rank?, outcome, facts, checkpoint?, assignee? {worker_id, incarnation}
-- results: done {snapshot} | fenced | unknown
--@include attempt-facts
--@include checkpoint-order
--@include unreachable

if not reached('history') then return reply('rebuilding') end

-- Notes which of several members the outcome is about. The ranks in it are a worker's word, and may be nobody's.
local function noteMembersConcerned(attempt, reporter, outcome)
  local atFault = outcome.rank and memberAt(attempt, outcome.rank) or reporter
  attempt.reported_by = reporter.rank
  if args.assignee then outcome.reason = nameOf(attempt, reporter) .. ' handed it off' end
  if outcome.unreachable then
    for _, link in ipairs(outcome.unreachable) do
      local from, to = memberAt(attempt, link.from), memberAt(attempt, link.to)
      if from and to and from ~= to then noteUnreachable(from, to, attempt.fence, outcome.reason) end
    end
    -- That is neither the job's fault nor one worker's.
    outcome.error_code = nil
  elseif outcome.kind == 'released' then
    attempt.rank_at_fault = atFault.rank
    if outcome.error_code == 'worker_lost' and atFault ~= reporter then atFault.lost = true end
  end
end

local job, rank = loadJob(args.job_id), args.rank or 0
local attempt = job and findAttempt(job, args.fence)
local reporter = attempt and memberAt(attempt, rank)
if args.assignee then
  local assigned = attempt and memberRunBy(attempt, args.assignee)
  if not assigned or assigned.rank ~= rank then return reply('fenced') end
end
if attempt and attempt.reported and (attempt.reported_by or 0) == rank then return reply('done', { snapshot = snapshotOf(job) }) end
if not hasLease(job, args.fence) or attempt.reported then return refuse(job, args.job_id, args.fence, 'outcome', rank) end

if rank == 0 then noteFacts(job, attempt, args.facts) end
local outcome, closing, changes = args.outcome, job.hold == 'closing', {}
if args.checkpoint then
  -- The job ended first, so a script that finished all the same leaves only files to download.
  if closing and outcome.kind == 'completed' then args.checkpoint.resumable = false end
  changes = addCheckpoint(job, attempt, args.checkpoint, outcome.kind == 'completed' and not closing)
end
local strays = rank == 0 and args.facts.strays or nil
if strays then addGuestMark(job, attempt.guest) end
if attempt.members then noteMembersConcerned(attempt, reporter, outcome) end
outcome.rank, outcome.unreachable = nil, nil
attempt.reported, attempt.strays = true, strays
saveAttempt(job, attempt)
dismissMembers(attempt)
-- Its lease has yet to run out, so dispatch would take it for alive. Its next heartbeat undoes this.
if memberAt(attempt, attempt.rank_at_fault).lost then call('ZREM', key('workers', 'available'), workerAtFault(attempt)) end

if closing then
  endLease(job)
else
  -- A worker can know of a stop that Redis has since forgotten.
  if outcome.kind == 'stopped' then outcome = { kind = 'released', reason = 'its script was stopped' } end
  if outcome.fall_back_to then resumeNextFrom(job, outcome.fall_back_to) end
  changes.outcome, changes.run_deadline = cjson.encode(outcome), false
  updateJob(job, changes)
  -- If the result event is lost, the sweep settles the outcome.
  call('ZADD', key('deadlines', 'lease'), now + policy.tick_ms, job.job_id)
end
return reply('done', { snapshot = snapshotOf(job) })
