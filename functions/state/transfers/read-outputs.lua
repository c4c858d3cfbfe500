-- The checkpoints of a job that an attempt which depends on it may read: the latest, and any that it pinned as such.
-- args: job_id, reader
-- results: done {checkpoint_ids}
--@include jobs

-- A rebuild gives running attempts back their leases before the jobs that have ended are back.
if not reached('history') then return reply('rebuilding') end
if not (reached('ready') or loadJob(args.job_id) or wasPurged(args.job_id)) then return reply('rebuilding') end

local ids = {}
local latest = decodeOrNil(call('LINDEX', key('job', args.job_id, 'checkpoints'), 0))
if latest then table.insert(ids, latest.id) end
for _, pin in ipairs(call('ZRANGEBYSCORE', key('job', args.job_id, 'pins'), now, '+inf')) do
  local id, reader = string.match(pin, '^(%S+) (%S+)$')
  if reader == args.reader and id ~= ids[1] then table.insert(ids, id) end
end
return reply('done', { checkpoint_ids = ids })
