-- args: job_ids
-- results: done {now, jobs: [{snapshot, has_secrets, waits_for?, waits_for_count, review_deadline?}]}, without those that are gone
--@include jobs

local mayRead = true
for _, id in ipairs(args.job_ids) do mayRead = reachedFor(id, 'reporting') and mayRead end
if not mayRead then return reply('rebuilding') end

local jobs = {}
for _, id in ipairs(args.job_ids) do
  local job = loadJob(id)
  if job then
    local waitsFor = key('job', id, 'waits-for')
    table.insert(jobs, {
      snapshot = snapshotOf(job),
      has_secrets = call('EXISTS', key('job', id, 'secrets')) == 1,
      waits_for = call('SRANDMEMBER', waitsFor) or nil,
      waits_for_count = call('SCARD', waitsFor),
      review_deadline = job.state == 'PENDING_REVIEW' and tonumber(call('ZSCORE', key('deadlines', 'review'), id)) or nil,
    })
  elseif not reached('ready') and not wasPurged(id) then
    return reply('rebuilding')
  end
end
return reply('done', { now = now, jobs = jobs })
