-- The pairs of workers that are not to share an attempt now.
-- results: done {pairs: [{workers, reason, ms_left}]}
--@include unreachable

local found, flat = {}, call('ZRANGEBYSCORE', UNREACHABLE_UNTIL, '(' .. now, '+inf', 'WITHSCORES')
for i = 1, #flat, 2 do
  local pair = loadPair(flat[i])
  if not hasMoved(pair) then table.insert(found, { workers = pair.workers, reason = pair.reason, ms_left = flat[i + 1] - now }) end
end
return reply('done', { pairs = found })
