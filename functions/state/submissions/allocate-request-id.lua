-- Gives a submission its id and place in the order of jobs before anything is written to the store.
-- args: request_id, jobs, max_queued, idempotency_hash?, body_hash?
-- results: allocated {request_id, order} | repeated {request_id, jobs} | queue_full {queued}
--@include ledger

local REMEMBERED_SECONDS = 3600

-- Any job that Redis has lost may be the one that used the key.
local mayAllocate = reached('ready') or (not args.idempotency_hash and (reached('history') or hasHeadStart()))
if not mayAllocate then return reply('rebuilding') end

local earlier = args.idempotency_hash and decodeOrNil(call('HGET', key('idempotency'), args.idempotency_hash))
if earlier and call('HEXISTS', key('batches'), earlier.request_id) == 0 then return reply('repeated', earlier) end

local queued = call('ZCARD', key('jobs', 'state', 'QUEUED'))
if not earlier and queued + args.jobs > args.max_queued then return reply('queue_full', { queued = queued }) end

local allocation = { request_id = args.request_id, order = clock[1] .. string.format('%06d', clock[2]) }
if args.idempotency_hash then
  -- A repeat of an unfinished submission writes the very same records, and so leaves no twin in the store.
  local remembered = key('reservation', args.idempotency_hash)
  local first = decodeOrNil(call('GET', remembered))
  if first and first.body_hash == args.body_hash then return reply('allocated', first) end
  allocation.body_hash = args.body_hash
  call('SET', remembered, cjson.encode(allocation), 'EX', REMEMBERED_SECONDS)
end
return reply('allocated', allocation)
