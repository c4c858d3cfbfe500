-- Decides what an object will hold before anyone writes it, and lets one writer at a time do so.
-- The writer renews its turn by repeating the call.
-- args: job_id, object, content, writer, for_ms, replaces? (content that can no longer be written)
-- results: done | busy | taken {content} | failed {failure}

-- A writer renews it, so it only has to outlast a request that was sent to the store and never answered.
local CLAIM_MS = 86400000
-- More than a worker needs. Each costs a control plane some memory.
local MOST_WRITERS = 8

local name, writers = key('write', args.object), key('job', args.job_id, 'writers')
local claim = readHash(name) or {}
call('ZREMRANGEBYSCORE', writers, '-inf', now)

if claim.writer ~= args.writer then
  if claim.writer and call('ZSCORE', writers, claim.writer) then return reply('busy') end
  if call('ZCARD', writers) >= MOST_WRITERS then return reply('busy') end
end
if claim.content and claim.content ~= args.content and claim.content ~= args.replaces then
  return reply('taken', { content = claim.content })
end
if claim.failure and claim.content == args.content then
  call('HDEL', name, 'failure')
  return reply('failed', { failure = claim.failure })
end

writeHash(name, claim, { content = args.content, writer = args.writer, failure = false })
call('PEXPIRE', name, CLAIM_MS)
call('ZADD', writers, now + args.for_ms, args.writer)
call('PEXPIRE', writers, args.for_ms)
return reply('done')
