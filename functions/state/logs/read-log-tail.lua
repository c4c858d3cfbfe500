-- The oldest chunks of the tail, to be moved to the store.
-- args: job_id
-- results: done {lines, stored, chunks: [{first, end, bytes, text, tally?}]} | gone
--@include jobs

local REPLY_BYTES = 1024 * 1024

if not reached('reporting') then return reply('rebuilding') end

local state, lines, stored = unpack(call('HMGET', key('job', args.job_id), 'state', 'log_lines', 'log_stored'))
if not state then return replyMissing(args.job_id) end
lines, stored = tonumber(lines) or 0, tonumber(stored) or 0

local chunks, bytes, after = {}, 0, stored
while after < lines and bytes < REPLY_BYTES and #chunks < 1000 do
  local entry = call('XRANGE', key('job', args.job_id, 'log'), tostring(after + 1), '+', 'COUNT', 1)[1]
  local fields = entry[2]
  after = tonumber(string.match(entry[1], '^%d+'))
  bytes = bytes + fields[4]
  table.insert(chunks, { first = tonumber(fields[2]), ['end'] = after, bytes = tonumber(fields[4]), text = fields[6], tally = fields[8] })
end
return reply('done', { lines = lines, stored = stored, chunks = chunks })
