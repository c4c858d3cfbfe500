-- Which process has a worker's id, and the token that it joined with.
-- args: worker_id
-- results: done {incarnation?, joined_with?}
--@include workers

local worker = loadWorker(args.worker_id) or {}
return reply('done', { incarnation = worker.incarnation, joined_with = tokenOf(worker) })
