-- results: done {now, era, is_ready, heard_since, revision, state?, tended}
--          `heard_since` is since when joined workers have been able to report.
--@include pools

local revision, state = unpack(call('HMGET', key('pools'), 'revision', 'state'))
local tended = {}
for _, pool in ipairs(call('HKEYS', key('pools', 'swept'))) do
  if isTended(pool) then table.insert(tended, pool) end
end
return reply('done', {
  now = now, era = poolsEra(), is_ready = reached('ready'), heard_since = reachableSince(true),
  revision = revision or '', state = state or nil, tended = tended,
})
