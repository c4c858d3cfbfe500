-- For a stack in which nothing replaces a dead worker: fails one batch of the queued jobs that too few are left for.
-- results: done {job_ids}
--@include jobs

local BATCH = 100

if call('EXISTS', key('workers', 'departed')) == 1 then writeHash(key('ledger'), ledger, { lost_a_worker = true }) end
if not (ledger.lost_a_worker and reached('ready')) then return reply('done', { job_ids = {} }) end

local ids, left = {}, call('ZCARD', key('deadlines', 'heartbeat'))

local function failAll(members, why)
  for _, member in ipairs(members) do
    table.insert(ids, jobIdIn(member))
    endJob(loadJob(jobIdIn(member)), 'FAILED', { error_code = 'no_workers_left', error = why .. ', and nothing here starts new ones' })
  end
end

if left == 0 then failAll(call('ZRANGE', key('jobs', 'state', 'QUEUED'), 0, BATCH - 1, 'REV'), 'no workers left') end
for _, queue in ipairs(left > 0 and call('ZRANGE', key('lines'), 0, -1) or {}) do
  local needs = needsOf(string.match(queue, '^[^:]+'))
  local least = needs.min_nodes or needs.nodes or 1
  if least > left then
    failAll(call('ZRANGE', key('line', queue), 0, BATCH - 1), 'too few workers left: ' .. left .. ' of the ' .. least .. ' that it needs')
    break
  end
end
return reply('done', { job_ids = ids })
