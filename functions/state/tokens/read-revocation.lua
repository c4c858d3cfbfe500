-- args: token_id
-- results: revoked | not_revoked | unsure (Redis may have forgotten a revocation)
--@include ledger

if call('SISMEMBER', key('tokens', 'revoked'), args.token_id) == 1 then return reply('revoked') end
return reply(reached('reporting') and 'not_revoked' or 'unsure')
