-- Which of these workers have left in good order, rather than gone silent.
-- args: worker_ids
-- results: done {worker_ids}
--@include workers

local left = {}
for _, id in ipairs(args.worker_ids) do
  local silent, sequence = unpack(call('HMGET', key('worker', id), 'silent', 'sequence'))
  if silent and tonumber(sequence) == LAST_SEQUENCE then table.insert(left, id) end
end
return reply('done', { worker_ids = left })
