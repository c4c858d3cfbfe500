-- Decides what an object will hold before anyone writes it, and lets one writer at a time do so.
-- The writer renews its turn by repeating the call.
-- args: job_id, rank, object, content, writer, for_ms, replaces? (content that can no longer be written)
-- results: done | busy | taken {content} | failed {failure}

-- A writer renews it, so it only has to outlast a request that was sent to the store and never answered.
local CLAIM_MS = 3600000
-- For one rank of one job, and more than a sound worker needs. A writer costs a control plane's memory, and a claim Redis's.
local MOST_WRITERS, MOST_CLAIMS = 8, 4096

local name = key('write', args.object)
local writers, claims = key('job', args.job_id, 'writers', args.rank), key('job', args.job_id, 'write-claims', args.rank)
local claim = readHash(name) or {}
call('ZREMRANGEBYSCORE', writers, '-inf', now)
call('ZREMRANGEBYSCORE', claims, '-inf', now)

if claim.writer ~= args.writer then
  if claim.writer and call('ZSCORE', writers, claim.writer) then return reply('busy') end
  if call('ZCARD', writers) >= MOST_WRITERS then return reply('busy') end
  if not claim.content and call('ZCARD', claims) >= MOST_CLAIMS then return reply('busy') end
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
call('ZADD', claims, now + CLAIM_MS, args.object)
call('PEXPIRE', claims, CLAIM_MS)
call('ZADD', writers, now + args.for_ms, args.writer)
call('PEXPIRE', writers, args.for_ms)
return reply('done')
