-- args: store_id
-- results: done

call('SET', key('store-id'), args.store_id)
return reply('done')
