-- Takes what the checks of some jobs found, and hands out further jobs that scripts are waiting for.
-- A loss ends the head start for the rest of this rebuild.
-- args: generation, checked (job ids), found_loss
-- results: done {wanted: [{job_id, depends_on?}]} | over
--@include ledger

local AT_ONCE = 64

if ledger.generation ~= args.generation then return reply('over') end
if args.found_loss then writeHash(key('ledger'), ledger, { head_start = false, was_ready = false }) end
if not hasHeadStart() then return reply('over') end

for _, id in ipairs(args.checked) do call('SMOVE', key('to-check'), key('checked'), id) end
local wanted = {}
for i, id in ipairs(call('SRANDMEMBER', key('to-check'), AT_ONCE)) do
  wanted[i] = { job_id = id, depends_on = call('HGET', key('job', id), 'depends_on') or nil }
end
return reply('done', { wanted = wanted })
