-- Hands the sweep one batch whose submitter has gone quiet. An open one can no longer be sealed.
-- results: done {batch?: {request_id, jobs, stage, secrets?}}
--@include ledger

if not reached('ready') then return reply('done') end

local id = dueIn(key('deadlines', 'batch'), 1)[1]
if not id then return reply('done') end

local batch = cjson.decode(call('HGET', key('batches'), id))
if batch.stage == 'open' then
  batch.stage = 'abandoned'
  call('HSET', key('batches'), id, cjson.encode(batch))
  if batch.idempotency_hash then call('DEL', key('reservation', batch.idempotency_hash)) end
end
call('ZADD', key('deadlines', 'batch'), now + policy.sweep_ms, id)
return reply('done', { batch = batch })
