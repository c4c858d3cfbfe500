-- Creates submitted jobs whose records are in the store.
-- args: jobs [{snapshot, secrets?}]
-- results: done {state, wants_dispatch} | repeated {request_id, jobs}, if another request took the idempotency key meanwhile
--@include dispatch
--@include linking

local first = args.jobs[1].snapshot.fields
local standsAlone = first.request_jobs == '1' and not first.depends_on and not first.idempotency_hash
if not (reached('history') or (standsAlone and hasHeadStart())) then return reply('rebuilding') end

local job
for _, entry in ipairs(args.jobs) do
  local fields = entry.snapshot.fields
  local id = fields.job_id
  job = loadJob(id)
  local earlier = fields.idempotency_hash and decodeOrNil(call('HGET', key('idempotency'), fields.idempotency_hash))
  if not job and earlier and earlier.request_id ~= fields.request_id and fields.request_jobs == '1' then
    -- Repeats of one request share its id, so another of them may have buried it already.
    if not wasPurged(id) then
      buryJob(id, nil, now)
      requireRecord(id)
    end
    scheduleCleanUp(id)
    return reply('repeated', earlier)
  end
  if not job and not wasPurged(id) then
    job = linkJob(entry.snapshot)
    if job.idempotency_hash and job.request_jobs == '1' then call('DEL', key('reservation', job.idempotency_hash)) end
  end
  if job and entry.secrets and job.state ~= 'COMPLETED' then call('SET', key('job', id, 'secrets'), entry.secrets) end
end
return reply('done', { state = job and job.state, wants_dispatch = wantsDispatch() })
