-- Lets one credential, and no other, be had for a machine's launch token.
-- args: worker_id, digest (of the credential)
-- results: done | spent
--@include pools

if not reached('history') then return reply('rebuilding') end
if isRetired(args.worker_id) then return reply('spent') end
call('HSETNX', key('pools', 'exchanges'), args.worker_id, args.digest)
return reply(call('HGET', key('pools', 'exchanges'), args.worker_id) == args.digest and 'done' or 'spent')
