-- Which store the control plane uses, if it has said so.
-- results: done {store_id?}

return reply('done', { store_id = call('GET', key('store-id')) or nil })
