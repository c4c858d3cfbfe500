-- Adds a chunk of lines to the log's tail. Numbers here count one member's own lines in this attempt, from 0.
-- args: job_id, fence, rank, first, lines, stored_tally?; ARGV[2] is the chunk
-- results: done {accepted, stored, tail_bytes} | needs_tally {at} | fenced | unknown
--          `accepted` says where to go on: it stays put when the tail is full, and falls when Redis lost lines.
--
-- The lines of several members are mixed, so a place in the log does not tell how many each has there. A tally does:
-- {at, fence, lines} says that the first `at` lines of the log hold so many of each rank of that attempt. Each chunk
-- has the tally at its end, and takes it along to the store. From there the caller fetches one that Redis has lost.
--@include attempts
--@include unread-logs

local TAIL_LIMIT_BYTES = 2 * 1024 * 1024
local CHUNK_OVERHEAD_BYTES = 64

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not hasLease(job, args.fence) then return refuse(job, args.job_id, args.fence, 'log', args.rank) end

local attempt = currentAttempt(job)
if not attempt.log_base then return reply('unknown') end

local tail = key('job', job.job_id, 'log')
local total, tailBytes = tonumber(job.log_lines or 0), tonumber(job.log_tail_bytes or 0)
local inStore = tonumber(job.log_stored or 0)

local function mayAppendAt(accepted)
  return args.lines > 0 and args.first == accepted and tailBytes < TAIL_LIMIT_BYTES and not attempt.reported
end

local function append(text, ...)
  local bytes = #text + CHUNK_OVERHEAD_BYTES + #table.concat({ ... })
  call('XADD', tail, (total + args.lines) .. '-0', 'first', tostring(total), 'bytes', tostring(bytes), 'text', text, ...)
  total, tailBytes = total + args.lines, tailBytes + bytes
  writeHash(key('job', job.job_id), job, { log_lines = total, log_tail_bytes = tailBytes })
  call('ZADD', key('unstored-logs'), 'NX', now + policy.sweep_ms, job.job_id)
  call('ZADD', key('unread-logs'), 'LT', now + READ_AFTER_MS, job.job_id)
  announce(job.job_id, job.state)
end

local function appendAlone()
  if total < attempt.log_base then
    attempt.log_base = total
    saveAttempt(job, attempt)
  end
  if mayAppendAt(total - attempt.log_base) then append(ARGV[2]) end
  return reply('done', { accepted = total - attempt.log_base, stored = math.max(0, inStore - attempt.log_base), tail_bytes = tailBytes })
end

local function linesByRank(tally)
  if tally and tally.fence == args.fence then return tally.lines end
  local none = {}
  for i = 1, #attempt.members do none[i] = 0 end
  return none
end

local function appendAsMember()
  if args.stored_tally and args.stored_tally.at == inStore then
    writeHash(key('job', job.job_id), job, { log_stored_tally = cjson.encode(args.stored_tally) })
  end
  local storedTally = decodeOrNil(job.log_stored_tally) or { at = 0 }
  if storedTally.at ~= inStore then return reply('needs_tally', { at = inStore }) end

  local own = args.rank + 1
  local stored = linesByRank(storedTally)[own]
  local tally = storedTally
  if total > inStore then tally = decodeOrNil(call('XREVRANGE', tail, '+', '-', 'COUNT', 1)[1][2][8]) end
  local lines = linesByRank(tally)
  if mayAppendAt(lines[own]) then
    lines[own] = lines[own] + args.lines
    -- The rank goes after each line's first letter, where no text of a worker's can stand.
    local text = string.gsub(ARGV[2], '(.)([^\n]*\n)', '%1' .. args.rank .. '%2')
    append(text, 'tally', cjson.encode({ at = total + args.lines, fence = args.fence, lines = lines }))
  end
  return reply('done', { accepted = lines[own], stored = stored, tail_bytes = tailBytes })
end

if attempt.members then return appendAsMember() end
return appendAlone()
