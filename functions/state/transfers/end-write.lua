-- Ends a writer's turn. Once the object exists it guards itself; until then the claim stays, as a write may land late.
-- args: job_id, rank, object, writer, exists, failure? (for the next caller, if nobody is waiting to be told)
-- results: done

local name = key('write', args.object)
local claim = readHash(name) or {}
call('ZREM', key('job', args.job_id, 'writers', args.rank), args.writer)
if claim.writer ~= args.writer then return reply('done') end
if args.exists then
  call('DEL', name)
  call('ZREM', key('job', args.job_id, 'write-claims', args.rank), args.object)
else
  writeHash(name, claim, { writer = false, failure = args.failure })
end
return reply('done')
