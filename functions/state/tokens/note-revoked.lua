-- Tells every control plane at once that tokens are revoked. It only adds, so it is safe in any phase of a rebuild.
-- args: token_ids
-- results: done

for _, id in ipairs(args.token_ids) do call('SADD', key('tokens', 'revoked'), id) end
return reply('done')
