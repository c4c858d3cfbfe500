-- Records how an attempt ended, together with its last checkpoint. From here on the outcome is final.
-- args: job_id, fence, outcome, facts, checkpoint?, assignee? {worker_id, incarnation}
-- results: done {snapshot} | fenced | unknown
--@include attempt-facts
--@include checkpoint-order

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
local attempt = job and findAttempt(job, args.fence)
if args.assignee and not (attempt and isAttemptOf(attempt, args.assignee)) then return reply('fenced') end
if attempt and attempt.reported then return reply('done', { snapshot = snapshotOf(job) }) end
if not hasLease(job, args.fence) then return refuse(job, args.job_id, args.fence, 'outcome') end

noteFacts(job, attempt, args.facts)
local outcome, closing, changes = args.outcome, job.hold == 'closing', {}
if args.checkpoint then
  -- The job ended first, so a script that finished all the same leaves only files to download.
  if closing and outcome.kind == 'completed' then args.checkpoint.resumable = false end
  changes = addCheckpoint(job, attempt, args.checkpoint, outcome.kind == 'completed' and not closing)
end
if args.facts.strays then addGuestMark(job, attempt.guest) end
attempt.reported, attempt.strays = true, args.facts.strays
saveAttempt(job, attempt)
freeSlot(attempt.worker_id, attempt.fence)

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
