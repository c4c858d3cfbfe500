-- args: worker_id, incarnation, mode, commands (how many the caller saw, so that a late repeat undoes no later one)
-- results: done | draining | changed | gone
--@include workers

local worker = loadWorker(args.worker_id)
if not worker or worker.silent or worker.incarnation ~= args.incarnation then return reply('gone') end
if worker.mode == args.mode then return reply('done') end
if worker.mode == 'draining' then return reply('draining') end
if tonumber(worker.commands or 0) ~= args.commands then return reply('changed') end

writeHash(key('worker', args.worker_id), worker, { mode = args.mode, commands = args.commands + 1 })
if args.mode == 'active' then call('DEL', key('worker', args.worker_id, 'kept-mode')) end
keepMode(args.worker_id, args.mode)
refreshAvailability(args.worker_id, worker)
ringWorker(args.worker_id)
return reply('done')
