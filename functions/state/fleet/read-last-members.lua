-- The workers of each job's last attempt, by rank.
-- args: job_ids
-- results: done {workers: [[worker_id] for each job]}

local workers = {}
for i, id in ipairs(args.job_ids) do
  local attempt = decodeOrNil(call('LINDEX', key('job', id, 'attempts'), -1))
  workers[i] = {}
  for place, member in ipairs(attempt and (attempt.members or { attempt }) or {}) do workers[i][place] = member.worker_id end
end
return reply('done', { workers = workers })
