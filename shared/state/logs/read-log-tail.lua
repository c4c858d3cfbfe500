-- The chunks of the tail that hold lines after the given one.
-- args: job_id, after? (default: all that is not in the store)
-- results: done {state, open, lines, stored, chunks: [{first, end, bytes, text}]} | gone
--          No chunks come back while `after` is before `stored`: those lines are in the store.
--@include jobs

local REPLY_BYTES = 1024 * 1024

if not reached('reporting') then return reply('rebuilding') end

local state, hold, lines, stored = unpack(call('HMGET', key('job', args.job_id), 'state', 'hold', 'log_lines', 'log_stored'))
if not state then return replyMissing(args.job_id) end
lines, stored = tonumber(lines) or 0, tonumber(stored) or 0

local chunks, bytes, after = {}, 0, args.after or stored
while after >= stored and after < lines and bytes < REPLY_BYTES and #chunks < 1000 do
  local entry = call('XRANGE', key('job', args.job_id, 'log'), tostring(after + 1), '+', 'COUNT', 1)[1]
  local fields = entry[2]
  after = tonumber(string.match(entry[1], '^%d+'))
  bytes = bytes + fields[4]
  table.insert(chunks, { first = tonumber(fields[2]), ['end'] = after, bytes = tonumber(fields[4]), text = fields[6] })
end
return reply('done', { state = state, open = not hasEnded(state) or hold == 'closing', lines = lines, stored = stored, chunks = chunks })
