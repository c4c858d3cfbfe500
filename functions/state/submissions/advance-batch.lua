-- Moves a batch through its stages: open (records are being written), sealed (all are written), closed.
-- The sweep abandons an overdue open batch and finishes an overdue sealed one, so a batch is all or none.
-- args: request_id, jobs, idempotency_hash?, step: begin | renew | seal | close, secrets? (with seal)
-- results: done | abandoned | repeated {request_id, jobs}
--@include ledger

if not reached('history') then return reply('rebuilding') end

local id = args.request_id
local batch = decodeOrNil(call('HGET', key('batches'), id))

if args.step == 'close' then
  if batch and batch.stage == 'sealed' and batch.idempotency_hash then call('DEL', key('reservation', batch.idempotency_hash)) end
  call('HDEL', key('batches'), id)
  call('ZREM', key('deadlines', 'batch'), id)
  return reply('done')
end

local earlier = args.idempotency_hash and decodeOrNil(call('HGET', key('idempotency'), args.idempotency_hash))
if earlier and (earlier.request_id ~= id or not batch) then return reply('repeated', earlier) end
if args.step == 'begin' then
  batch = batch or { request_id = id, jobs = args.jobs, idempotency_hash = args.idempotency_hash, stage = 'open' }
end
if not batch or batch.stage == 'abandoned' then return reply('abandoned') end

if args.step == 'seal' then
  batch.stage, batch.secrets = 'sealed', args.secrets
  if args.idempotency_hash and not earlier then
    call('HSET', key('idempotency'), args.idempotency_hash, cjson.encode({ request_id = id, jobs = args.jobs, existing = 0 }))
  end
end
call('HSET', key('batches'), id, cjson.encode(batch))
call('ZADD', key('deadlines', 'batch'), now + math.max(policy.sweep_ms, 10000), id)
return reply('done')
