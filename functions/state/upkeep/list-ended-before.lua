-- Jobs that ended at least this long ago, oldest first.
-- args: age_ms, skip, limit
-- results: done {job_ids}

return reply('done', { job_ids = call('ZRANGEBYSCORE', key('ended'), '-inf', now - args.age_ms, 'LIMIT', args.skip, args.limit) })
