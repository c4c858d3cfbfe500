-- A control plane saw a joined worker close its connection. If the control plane dies instead, this is never run.
-- args: worker_id, incarnation
-- results: done
--@include workers

local name = key('worker', args.worker_id)
if call('HGET', name, 'relayed') == args.incarnation and not isConnected(args.worker_id) then call('HDEL', name, 'relayed') end
return reply('done')
