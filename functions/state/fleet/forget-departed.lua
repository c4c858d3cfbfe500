-- Forgets workers that have long been silent, and old failures to connect.
-- results: done {worker_ids}
--@include unreachable

local SHOWN_AS_LOST_MS = 86400000
local KEPT_MODE_SECONDS = 30 * 86400

local departed = key('workers', 'departed')
local ids = dueIn(departed, 100)

-- After the clock has stepped back, a restarted worker of the first release looks older than its last process, and
-- is refused for as long as that is remembered.
for _, id in ipairs(call('ZREVRANGEBYSCORE', departed, '+inf', '(' .. now, 'LIMIT', 0, 100)) do
  local startedAt = (tonumber(call('HGET', key('worker', id), 'incarnation')) or 0) / 1000
  if startedAt > now + 1 and call('EXISTS', key('worker', id, 'slots')) == 0 then table.insert(ids, id) end
end

for _, id in ipairs(call('ZRANGEBYSCORE', key('workers', 'lost'), '-inf', now - SHOWN_AS_LOST_MS)) do forgetLoss(id) end

for _, id in ipairs(ids) do
  -- Only its hash shows that it came back after a loss.
  if not lossOf(id) then forgetLoss(id) end
  call('DEL', key('worker', id), key('worker', id, 'slots'))
  call('EXPIRE', key('worker', id, 'kept-mode'), KEPT_MODE_SECONDS)
  call('ZREM', departed, id)
end
forgetOldPairs()
return reply('done', { worker_ids = ids })
