-- Counts jobs by state: all of them, or one owner's group.
-- args: states, group?, owner?
-- results: done {counts}, in the order of `states`
--@include ledger

if args.group and not reached('ready') then return reply('rebuilding') end

local counts = {}
for i, state in ipairs(args.states) do
  if args.group then
    counts[i] = tonumber(call('HGET', key('group', groupKeyOf(args.owner, args.group)), state)) or 0
  else
    counts[i] = call('ZCARD', key('jobs', 'state', state))
  end
end
return reply('done', { counts = counts })
