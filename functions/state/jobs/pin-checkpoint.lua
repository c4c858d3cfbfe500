-- Keeps the sweep away from a checkpoint, or the job's strays, while they are read. A pin lapses unless it is renewed.
-- args: job_id, checkpoint_id, reader, for_ms (0 releases it)
-- results: done | gone
--@include jobs

if not reached('history') then return reply('rebuilding') end

local pins, pin = key('job', args.job_id, 'pins'), args.checkpoint_id .. ' ' .. args.reader
if args.for_ms == 0 then
  call('ZREM', pins, pin)
  return reply('done')
end

local known = call('ZSCORE', pins, pin)
for _, checkpoint in ipairs(call('LRANGE', key('job', args.job_id, 'checkpoints'), 0, -1)) do
  known = known or cjson.decode(checkpoint).id == args.checkpoint_id
end
if not known then
  for _, json in ipairs(call('LRANGE', key('job', args.job_id, 'attempts'), 0, -1)) do
    local strays = cjson.decode(json).strays
    if strays then known = strays.id == args.checkpoint_id end
  end
end
if not known then return reply('gone') end

call('ZADD', pins, now + args.for_ms, pin)
call('PEXPIRE', pins, args.for_ms)
return reply('done')
