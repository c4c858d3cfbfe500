-- Hands the sweep the next bundle. One is dissolved at a time, to leave most of the store's speed to running jobs.
-- results: done {key?}
--@include ledger

local bundle = reached('ready') and call('ZRANGE', key('bundles'), 0, 0)[1]
if not (bundle and call('SET', key('dissolving'), bundle, 'NX', 'PX', math.ceil(policy.sweep_ms))) then return reply('done') end
-- It goes to the back, so that a bundle that cannot be dissolved holds up no other.
call('ZADD', key('bundles'), now + 1, bundle)
return reply('done', { key = bundle })
