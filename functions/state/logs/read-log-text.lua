-- Some of the tail's text, for a reader that may be in the middle of a line.
-- args: job_id, after (whole lines read), offset (bytes read of the next line), max_bytes
-- results: done {state, open, lines, stored, text} | gone
--          The text ends with a whole character. It is empty while `after` is before `stored`: those lines are in the store.
--@include jobs

if not reached('reporting') then return reply('rebuilding') end

local state, hold, lines, stored = unpack(call('HMGET', key('job', args.job_id), 'state', 'hold', 'log_lines', 'log_stored'))
if not state then return replyMissing(args.job_id) end
lines, stored = tonumber(lines) or 0, tonumber(stored) or 0

local function isInsideCharacter(text, at)
  local byte = string.byte(text, at)
  return byte ~= nil and byte >= 0x80 and byte < 0xc0
end

local parts, room, after, offset = {}, args.max_bytes, args.after, args.offset
while after >= stored and after < lines and room > 0 and #parts < 1000 do
  local entry = call('XRANGE', key('job', args.job_id, 'log'), tostring(after + 1), '+', 'COUNT', 1)[1]
  local text, start = entry[2][6], 1
  for _ = tonumber(entry[2][2]) + 1, after do start = string.find(text, '\n', start, true) + 1 end
  start = start + offset
  local beyond = start + room
  while isInsideCharacter(text, beyond) do beyond = beyond - 1 end
  table.insert(parts, string.sub(text, start, beyond - 1))
  room, after, offset = room - (#text + 1 - start), tonumber(string.match(entry[1], '^%d+')), 0
end
return reply('done', {
  state = state, open = not hasEnded(state) or hold == 'closing', lines = lines, stored = stored, text = table.concat(parts),
})
