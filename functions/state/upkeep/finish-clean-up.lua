-- Ends a clean-up, unless something asked for another meanwhile.
-- args: job_id, ticket, again_in_ms?
-- results: done

-- `ticket` is the due time that take-due set. A new request shows only by making that earlier, so once it has passed,
-- a request could go unseen, and the job stays due.
if now < args.ticket and tonumber(call('ZSCORE', key('clean-ups'), args.job_id)) == args.ticket then
  if args.again_in_ms then
    call('ZADD', key('clean-ups'), now + args.again_in_ms, args.job_id)
  else
    call('ZREM', key('clean-ups'), args.job_id)
  end
end
return reply('done')
