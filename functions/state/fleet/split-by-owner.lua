-- An earlier release queued all users' jobs together. Moves the first jobs of such a queue to their owners' queues.
-- args: queue
-- results: done
--@include jobs

local BATCH = 200

-- Not during a head start: these jobs are unchecked, and their new revisions would hide later records.
if not reached('history') then return reply('rebuilding') end

for _, member in ipairs(call('ZRANGE', key('line', args.queue), 0, BATCH - 1)) do
  local job = loadJob(jobIdIn(member))
  local needs = call('HGET', key('needs'), job.needs_id)
  if job.owner and not cjson.decode(needs).owner then
    -- No record is needed: a job that is restored gets its owner as it enters.
    replaceNeeds(job, '{"owner":' .. cjson.encode(job.owner) .. ',' .. string.sub(needs, 2), true)
  end
end
return reply('done')
