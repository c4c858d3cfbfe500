-- Numbers a worker's new process: microseconds on Redis's clock, but above the last one if that has stepped back.
-- args: worker_id
-- results: done {incarnation}

local last = tonumber(call('HGET', key('worker', args.worker_id), 'incarnation')) or 0
return reply('done', { incarnation = string.format('%.0f', math.max(clock[1] * 1e6 + clock[2], last + 1)) })
