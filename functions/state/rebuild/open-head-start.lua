-- Lets checked jobs go on, if Redis was whole before its restart and knows every attempt that workers have reported.
-- args: generation
-- results: done | refused
--@include attempts

if phase == 'lost' or reached('history') or ledger.generation ~= args.generation or not ledger.was_ready then
  return reply('refused')
end

-- A heartbeat books a slot for each attempt that it reports, in any phase and in every release.
for _, workerId in ipairs(call('ZRANGE', key('deadlines', 'heartbeat'), 0, -1)) do
  for fence, slot in pairs(slotsOf(workerId)) do
    local id = cjson.decode(slot).job_id
    local job = { job_id = id }
    job.fence, job.hold = unpack(call('HMGET', key('job', id), 'fence', 'hold'))
    local mayGetJobBack = job.fence == fence and job.hold == 'reclaimable'
    if mayGetJobBack or not (wasPurged(id) or findAttempt(job, fence)) then return reply('refused') end
  end
end
writeHash(key('ledger'), ledger, { head_start = ledger.generation })
return reply('done')
