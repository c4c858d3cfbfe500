-- Hands the sweep jobs that are due for a chore, and hides them from other sweeps meanwhile.
-- args: chore: unrecorded | unstored-logs | unread-logs | clean-ups, limit, hide_ms
-- results: done {job_ids, ticket}
--@include ledger

if not reached(args.chore == 'clean-ups' and 'ready' or 'history') then return reply('done', { job_ids = {}, ticket = 0 }) end

local ids, ticket = dueIn(key(args.chore), args.limit), now + args.hide_ms
for _, id in ipairs(ids) do call('ZADD', key(args.chore), ticket, id) end
return reply('done', { job_ids = ids, ticket = ticket })
