-- The sweep is done with a bundle.
-- args: key
-- results: done

call('ZREM', key('bundles'), args.key)
if call('GET', key('dissolving')) == args.key then call('DEL', key('dissolving')) end
return reply('done')
