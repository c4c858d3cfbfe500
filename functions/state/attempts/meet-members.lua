-- Passes rank 0's meeting point on to the other members. It is in no record: rank 0 repeats it until all have come.
-- args: job_id, fence, point?
-- results: done {point?} | fenced | unknown
--@include attempts

local KEPT_MS = 60000

if not reached('history') then return reply('rebuilding') end

local job = loadJob(args.job_id)
if not hasLease(job, args.fence) then return refuse(job, args.job_id, args.fence) end

local name = key('job', args.job_id, 'meeting', args.fence)
if args.point then call('SET', name, cjson.encode(args.point), 'PX', KEPT_MS) end
return reply('done', { point = decodeOrNil(call('GET', name)) })
