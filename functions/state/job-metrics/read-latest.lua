-- The latest metrics of some jobs. A log that no append has marked as unread is marked here: one that an earlier
-- release stored, or whose metrics Redis has lost.
-- args: job_ids
-- results: done {jobs: [{read, latest}]}

local jobs = {}
for _, id in ipairs(args.job_ids) do
  local read, latest = unpack(call('HMGET', key('job', id, 'metrics'), 'read', 'latest'))
  read = tonumber(read) or 0
  -- A Redis that takes no writes must still show jobs.
  if read < (tonumber(call('HGET', key('job', id), 'log_lines')) or 0) then redis.pcall('ZADD', key('unread-logs'), 'NX', now, id) end
  table.insert(jobs, { read = read, latest = latest or '{}' })
end
return reply('done', { jobs = jobs })
