-- Sets a series' news aside for its next notice. However many sweeps do so, all get the same.
-- args: id, sent (as the caller saw it)
-- results: done {sealed?}
--@include series

-- When all its jobs have ended, a series forgets what it has told, so that a rerun's first failure is news again. It
-- does so only this many times, since a driver that runs one job at a time would cause it with every job.
local FRESH_STARTS = 2

local series = loadSeries(args.id)
if not series then return reply('done') end

if series.news and not series.sealed and series.sent == args.sent then
  local sealed = series.news
  series.news, series.sealed, series.sent = nil, sealed, series.sent + 1
  sealed.number, sealed.totals = series.sent, totalsOf(series)
  for kind in pairs(sealed.counts) do series.told[kind] = true end
  if sealed.totals.unfinished == 0 then
    series.ends = series.ends + 1
    if series.ends <= FRESH_STARTS then series.told = {} end
  end
  saveSeries(series)
end
return reply('done', { sealed = series.sealed })
