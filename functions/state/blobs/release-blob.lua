-- Ends a collection's claim, after which the blob can be uploaded again.
-- args: sha256, claim
-- results: done
--@include blobs

if blob.claim == args.claim then call('DEL', blobKey) end
return reply('done')
