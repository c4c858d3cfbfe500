-- The point from which any use of a blob, and any loss of Redis's data, overrules what a collection has read.
-- results: done {generation, touches}
--@include ledger

if not reached('ready') then return reply('rebuilding') end
return reply('done', { generation = ledger.generation, touches = tonumber(call('GET', key('blob-touches'))) or 0 })
