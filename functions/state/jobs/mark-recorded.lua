-- The record of this revision is in the store.
-- args: job_id, revision
-- results: done

local id = args.job_id
local current = call('HGET', key('job', id), 'revision') or call('HGET', key('purged'), id)
if tonumber(current) == args.revision then call('ZREM', key('unrecorded'), id) end
call('PUBLISH', key('recorded', id), tostring(args.revision))
return reply('done')
