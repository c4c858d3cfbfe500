-- One page of workers, by id.
-- args: which: live | available | one, after?, worker_id?
-- results: done {workers: [{worker_id, fields, slots, reserved_for?}], after?}
--@include workers

local PAGE = 200

local ids = { args.worker_id }
if args.which ~= 'one' then
  ids = call('ZRANGEBYLEX', key('workers', args.which), args.after and '(' .. args.after or '-', '+', 'LIMIT', 0, PAGE)
end

-- A worker of the first release registers as active whatever it was. Dispatch reads it here before giving it a job.
local function restoreMode(id, worker)
  local kept = worker.mode == 'active' and keptMode(id)
  if not kept then return end
  writeHash(key('worker', id), worker, { mode = kept })
  refreshAvailability(id, worker)
  ringWorker(id)
end

local workers = {}
for _, id in ipairs(ids) do
  local worker = loadWorker(id)
  local shown = worker and worker.profile and not worker.silent
  if shown then restoreMode(id, worker) end
  -- A job given to a worker that has just died would have to wait out a lease.
  if shown and args.which == 'available' then
    shown = worker.mode == 'active' and now - worker.seen_at < 3 * worker.interval_ms and isConnected(id)
  end
  if shown then
    table.insert(workers, {
      worker_id = id,
      fields = worker,
      slots = call('HVALS', key('worker', id, 'slots')),
      reserved_for = call('HGET', key('holds'), id) or nil,
    })
  end
end
return reply('done', { workers = workers, after = #ids == PAGE and ids[PAGE] or nil })
