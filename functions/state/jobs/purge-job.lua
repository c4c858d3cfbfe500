-- Forgets an ended job. The sweep deletes its data once the record of this is in the store.
-- args: job_id, round, orphaned? (only while its group's driver is away)
-- results: done | wrong_state {state} | needed {by} | busy | gone
--@include jobs

if not reached('ready') then return reply('rebuilding') end

local id = args.job_id
local job = loadJob(id)
if not job then return reply(wasPurged(id) and 'done' or 'gone') end
if not hasEnded(job.state) or tonumber(job.round or 0) ~= args.round then return reply('wrong_state', { state = job.state }) end

if args.orphaned then
  local lease = decodeOrNil(call('HGET', key('group-leases'), groupKeyOf(job.owner, job.group)))
  if not (lease and lease.released_at) then return reply('wrong_state', { state = job.state }) end
end

local dependent = call('SRANDMEMBER', key('job', id, 'unfinished-dependents'))
if dependent then return reply('needed', { by = dependent }) end
-- Its dependents must first learn how it ended.
if call('ZSCORE', key('graph-changes'), id) then return reply('busy') end

buryJob(id, job, nextRevision(job))
requireRecord(id)
scheduleCleanUp(id)
return reply('done')
