-- Forgets workers that have long been silent.
-- results: done {worker_ids}

local ids = dueIn(key('workers', 'departed'), 100)
for _, id in ipairs(ids) do
  call('DEL', key('worker', id), key('worker', id, 'slots'))
  call('ZREM', key('workers', 'departed'), id)
end
return reply('done', { worker_ids = ids })
