-- Drops lines from the tail that are now in the store.
-- args: job_id, first, end, bytes, tally?
-- results: done
--@include attempts

-- A worker of the first release does not say when its script printed, so the time of this sweep must do.
local function dateOutput(job)
  local attempt = job.hold == 'active' and currentAttempt(job)
  if not (attempt and attempt.script_started_at) or attempt.longest_silence_ms then return end
  local chunk = call('XREVRANGE', key('job', job.job_id, 'log'), '+', '-', 'COUNT', 1)[1]
  local text = chunk and chunk[2][6] or ''
  if not string.find('\n' .. text, '\n[oe] ') then return end
  attempt.last_output_at = now
  saveAttempt(job, attempt)
end

if not reached('history') then return reply('rebuilding') end

local id = args.job_id
local job = loadJob(id)
if not job then
  if wasPurged(id) then scheduleCleanUp(id) end
  return reply('done')
end
if tonumber(job.log_stored or 0) ~= args.first or tonumber(job.log_lines or 0) < args['end'] then return reply('done') end
-- If Redis lost its data since the caller read the tail, the members have filled it again in another order.
local last = args.tally and call('XRANGE', key('job', id, 'log'), args['end'] .. '-0', args['end'] .. '-0')[1]
if args.tally and not (last and last[2][8] == args.tally) then return reply('done') end

dateOutput(job)
local emptied = tonumber(job.log_lines) == args['end']
writeHash(key('job', id), job, {
  log_stored = args['end'],
  log_stored_tally = args.tally or false,
  log_tail_bytes = not emptied and job.log_tail_bytes - args.bytes,
  log_stored_bytes = (job.log_stored_bytes or 0) + args.bytes,
})
if emptied then
  call('DEL', key('job', id, 'log'))
  call('ZREM', key('unstored-logs'), id)
else
  call('XTRIM', key('job', id, 'log'), 'MINID', tostring(args['end'] + 1))
  call('ZADD', key('unstored-logs'), now + policy.sweep_ms, id)
end
if tonumber(job.log_stored_bytes) > policy.max_log_bytes then scheduleCleanUp(id) end
return reply('done')
