-- Ends a pin, and notes what the request did with the blob.
-- args: sha256, pin, user?, use?: stored | found | submitted
-- results: done
--@include blobs

local pin, unused = 'pin:' .. args.pin, 'unused:' .. digest(args.user or '')
if not blob[pin] then return reply('done') end

local changes = { [pin] = false, touched = call('INCR', key('blob-touches')) }
local count = tonumber(blob[unused]) or 0
if args.use == 'submitted' then
  changes[unused] = count > 1 and count - 1
elseif args.use then
  changes[unused], changes.uploaded_at = count + 1, now
  if args.use == 'stored' and phase ~= 'lost' then changes.stored_in = ledger.generation end
end
updateBlob(changes)
return reply('done')
