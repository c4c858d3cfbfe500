-- The sweep has cancelled a released group's queue, or freed all its results.
-- args: name, owner?, released_at, results_freed
-- results: done
--@include ledger

local groupKey = groupKeyOf(args.owner, args.name)
local lease = decodeOrNil(call('HGET', key('group-leases'), groupKey))
if not lease or lease.released_at ~= args.released_at then return reply('done') end

if args.results_freed or not lease.discard_results then
  call('HDEL', key('group-leases'), groupKey)
  call('ZREM', key('deadlines', 'group'), groupKey)
elseif not lease.queue_cancelled then
  -- The driver has one more lease's length to come back for its results.
  lease.queue_cancelled = true
  call('HSET', key('group-leases'), groupKey, cjson.encode(lease))
  call('ZADD', key('deadlines', 'group'), now + policy.orphan_ms, groupKey)
end
return reply('done')
