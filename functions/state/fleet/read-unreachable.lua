-- results: done {pairs: [{workers, reason, ms_left}]}
return reply('done', { pairs = {} })
