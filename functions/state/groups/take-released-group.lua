-- Hands the sweep one group whose driver has left or whose lease has lapsed.
-- results: done {lease?: {name, owner?, discard_results, released_at, queue_cancelled?}}
--@include ledger

if not reached('ready') then return reply('done') end
noticeGap()

local deadlines = key('deadlines', 'group')
for _, groupKey in ipairs(dueIn(deadlines, 100)) do
  local lease = cjson.decode(call('HGET', key('group-leases'), groupKey))
  if lease.released_at or not renewAfterOutage(deadlines, groupKey, policy.orphan_ms, true) then
    lease.released_at = lease.released_at or now
    call('HSET', key('group-leases'), groupKey, cjson.encode(lease))
    call('ZADD', deadlines, now + math.min(policy.sweep_ms, policy.orphan_ms), groupKey)
    return reply('done', { lease = lease })
  end
end
return reply('done')
