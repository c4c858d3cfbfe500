-- A driver takes or renews its lease on a group, or leaves it.
-- args: name, owner?, leave, discard_results? (unchanged if absent)
-- results: done {lease_ms, discard_results}
--@include ledger

if not reached('history') then return reply('rebuilding') end

local groupKey = groupKeyOf(args.owner, args.name)
local lease = decodeOrNil(call('HGET', key('group-leases'), groupKey))

if args.leave then
  -- Redis may have lost the lease, and the driver still means to leave.
  lease = lease or { name = args.name, owner = args.owner, discard_results = false }
  if lease.released_at then return reply('done', { lease_ms = 0, discard_results = lease.discard_results }) end
  lease.released_at = now
else
  local discard = args.discard_results
  if discard == nil then discard = lease ~= nil and not lease.released_at and lease.discard_results end
  lease = { name = args.name, owner = args.owner, discard_results = discard }
end

local length = args.leave and 0 or policy.orphan_ms
call('HSET', key('group-leases'), groupKey, cjson.encode(lease))
call('ZADD', key('deadlines', 'group'), now + length, groupKey)
return reply('done', { lease_ms = length, discard_results = lease.discard_results })
