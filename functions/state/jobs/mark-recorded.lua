-- The record of this revision is in the store.
-- args: job_id, revision, outcome_of? (the fence of the attempt whose outcome the record has)
-- results: done

local id = args.job_id
local current = call('HGET', key('job', id), 'revision') or call('HGET', key('purged'), id)
local isCurrent = tonumber(current) == args.revision
if isCurrent then call('ZREM', key('unrecorded'), id) end
if args.outcome_of then call('PUBLISH', key('recorded', args.outcome_of), isCurrent and 'current' or 'outdated') end
return reply('done')
