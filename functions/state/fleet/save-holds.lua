-- Notes which workers dispatch is holding for a large job, so that the jobs that wait for them can say so.
-- args: holds [{worker_id, job_id}]
-- results: done

local HOLD_SHOWN_MS = 5000

call('DEL', key('holds'))
for _, hold in ipairs(args.holds) do call('HSET', key('holds'), hold.worker_id, hold.job_id) end
call('PEXPIRE', key('holds'), HOLD_SHOWN_MS)
return reply('done')
