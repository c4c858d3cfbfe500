-- results: done {phase}
--@include ledger

return reply('done', { phase = phase })
