-- How far a job's log has been read for its metrics, and what is needed to go on from there.
-- args: job_id
-- results: done {lines, is_written, read, folded, reader?, recent} | gone
--@include jobs

if not reached('reporting') then return reply('rebuilding') end

local id = args.job_id
local state, hold, lines = unpack(call('HMGET', key('job', id), 'state', 'hold', 'log_lines'))
if not state then
  call('ZREM', key('unread-logs'), id)
  return replyMissing(id)
end
local read, folded, reader = unpack(call('HMGET', key('job', id, 'metrics'), 'read', 'folded', 'reader'))
return reply('done', {
  lines = tonumber(lines) or 0,
  is_written = hold == 'active' or hold == 'closing',
  read = tonumber(read) or 0,
  folded = tonumber(folded) or 0,
  reader = reader or nil,
  recent = call('GET', key('job', id, 'readings')) or '',
})
