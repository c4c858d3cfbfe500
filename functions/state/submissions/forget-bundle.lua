-- The sweep is done with a bundle.
-- args: key
-- results: done

call('ZREM', key('bundles'), args.key)
return reply('done')
