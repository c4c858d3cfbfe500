-- Has the sweep dissolve these bundles of accepted batches. It only adds, so it is safe in any phase of a rebuild.
-- args: keys
-- results: done

for _, bundle in ipairs(args.keys) do call('ZADD', key('bundles'), 'NX', now, bundle) end
return reply('done')
