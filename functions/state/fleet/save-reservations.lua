-- Notes which workers dispatch has reserved for large jobs. The next dispatch and the waiting reasons read this.
-- args: reservations [{worker_id, job_id}]
-- results: done

local SHOWN_MS = 5000

call('DEL', key('holds'))
for _, reservation in ipairs(args.reservations) do call('HSET', key('holds'), reservation.worker_id, reservation.job_id) end
call('PEXPIRE', key('holds'), SHOWN_MS)
return reply('done')
