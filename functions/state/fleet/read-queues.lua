-- One page of the queues in which ready jobs wait, each with its first jobs. Each user has queues of their own and
-- every dispatch reads them all, so this passes on what Redis gives it, and decodes nothing.
-- args: jobs_each, after?, queue? (only this one)
-- results: done {now, names, needs, lengths, jobs, after?}, where each list has an entry for each queue,
--          and a job is [order:job_id, priority, epoch, queued_at, owner, cache_keys]
--@include ledger

local PAGE = 200

local names = { args.queue }
if not args.queue then names = call('ZRANGEBYLEX', key('lines'), args.after and '(' .. args.after or '-', '+', 'LIMIT', 0, PAGE) end
if #names == 0 or not (reached('history') or hasHeadStart()) then return reply('done', { now = now, names = {} }) end

local queuePrefix, jobPrefix, last = key('line', ''), key('job', ''), tostring(args.jobs_each - 1)
local needsIds, lengths, jobs = {}, {}, {}
for i, name in ipairs(names) do
  local queue = queuePrefix .. name
  needsIds[i], lengths[i], jobs[i] = string.match(name, '^%x+'), call('ZCARD', queue), call('ZRANGE', queue, '0', last)
  for j, member in ipairs(jobs[i]) do
    jobs[i][j] = { member, unpack(call('HMGET', jobPrefix .. string.match(member, ':(.+)'), 'priority', 'epoch', 'queued_at', 'owner', 'cache_keys')) }
  end
end
return reply('done', {
  now = now, names = names, needs = call('HMGET', key('needs'), unpack(needsIds)), lengths = lengths, jobs = jobs,
  after = #names == PAGE and names[PAGE] or nil,
})
