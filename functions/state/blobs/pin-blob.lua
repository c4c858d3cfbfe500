-- Keeps a blob from being deleted: by any collection while the pin lasts, and ever by one that has already begun.
-- args: sha256, pin
-- results: done | being_deleted
--@include blobs

local PIN_MS = 600000

if isBeingDeleted() then return reply('being_deleted') end
updateBlob({ ['pin:' .. args.pin] = now + PIN_MS, touched = call('INCR', key('blob-touches')), claim = false })
return reply('done')
