-- Moves the reading of a log on, unless another reader was first, and says when the sweep is to look again.
-- args: job_id, from {read, folded}, read, folded, reader, latest, is_behind, look_again; ARGV[2] is more recent readings
-- results: done | overtaken | gone
--@include jobs
--@include unread-logs

if not reached('history') then return reply('rebuilding') end

local id = args.job_id
local lines = call('HGET', key('job', id), 'log_lines')
if not lines then
  call('ZREM', key('unread-logs'), id)
  -- The caller may have stored a series after the purge was cleaned up.
  if wasPurged(id) then scheduleCleanUp(id) end
  return reply('gone')
end

local name, readings = key('job', id, 'metrics'), key('job', id, 'readings')
local saved = readHash(name) or {}
if tonumber(saved.read or 0) ~= args.from.read or tonumber(saved.folded or 0) ~= args.from.folded then return reply('overtaken') end

if args.folded ~= args.from.folded then call('DEL', readings) end
if ARGV[2] ~= '' then call('APPEND', readings, ARGV[2]) end
writeHash(name, saved, { read = args.read, folded = args.folded > 0 and args.folded, reader = args.reader or false, latest = args.latest or false })

if args.read < tonumber(lines) then
  call('ZADD', key('unread-logs'), now + (args.is_behind and 0 or READ_AFTER_MS), id)
elseif args.look_again then
  call('ZADD', key('unread-logs'), now + policy.sweep_ms, id)
else
  call('ZREM', key('unread-logs'), id)
end
return reply('done')
