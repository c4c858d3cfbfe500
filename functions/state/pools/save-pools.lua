-- Replaces the state of the pools, unless it has changed since it was read, or a machine to retire has a job.
-- args: seen (the revision that was read), era, revision, retired, forgotten (workers' ids), swept?, gathering? (pools' names)
-- payload: the state, if it has changed
-- results: done | changed
--@include pools
--@include workers

local revision = call('HGET', key('pools'), 'revision') or ''
if revision == args.revision then return reply('done') end
if revision ~= args.seen or args.era ~= poolsEra() or not reached('ready') then return reply('changed') end

for _, id in ipairs(args.retired) do
  local worker = loadWorker(id)
  if worker and not worker.silent and next(slotsOf(id)) then return reply('changed') end
end

for _, id in ipairs(args.retired) do
  call('SADD', key('pools', 'retired'), id)
  local worker = loadWorker(id)
  if worker then
    writeHash(key('worker', id), worker, { mode = 'draining' })
    refreshAvailability(id, worker)
    ringWorker(id)
  end
end
for _, id in ipairs(args.forgotten) do
  call('SREM', key('pools', 'retired'), id)
  call('HDEL', key('pools', 'exchanges'), id)
  -- Its id is never used again.
  call('DEL', key('worker', id, 'kept-mode'))
end
for _, pool in ipairs(args.swept or {}) do call('HSET', key('pools', 'swept'), pool, now) end
if args.gathering then call('HSET', key('pools'), 'gathering', cjson.encode(args.gathering)) end
if ARGV[2] then call('HSET', key('pools'), 'revision', args.revision, 'state', ARGV[2]) end
return reply('done')
