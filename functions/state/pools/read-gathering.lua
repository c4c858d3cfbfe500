-- The pools whose next machines an elastic job should wait for.
-- results: done {pools}
--@include pools

local pools = {}
for _, pool in ipairs(decodeOrNil(call('HGET', key('pools'), 'gathering')) or {}) do
  if isTended(pool) then table.insert(pools, pool) end
end
return reply('done', { pools = pools })
