-- Hands the sweep the next bundle. One is dissolved at a time, so that running jobs keep most of the store.
-- results: done {key?}
--@include ledger

local bundle = reached('ready') and call('ZRANGE', key('bundles'), 0, 0)[1]
if not (bundle and call('SET', key('dissolving'), bundle, 'NX', 'PX', math.ceil(policy.sweep_ms))) then return reply('done') end
-- If this fails, the others come first.
call('ZADD', key('bundles'), now + 1, bundle)
return reply('done', { key = bundle })
