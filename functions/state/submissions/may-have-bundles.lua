-- Whether any job's submission may still be in a bundle. A rebuild tells Redis of the bundles only at its end.
-- results: done {may_have}
--@include ledger

return reply('done', { may_have = not reached('ready') or call('EXISTS', key('bundles')) == 1 })
