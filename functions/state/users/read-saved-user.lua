-- What an admin has set for a user.
-- args: name
-- results: done {now, user? (JSON text)}
--@include ledger

if not (reached('reporting') or hasHeadStart()) then return reply('rebuilding') end

return reply('done', { now = now, user = call('HGET', key('users'), args.name) or nil })
