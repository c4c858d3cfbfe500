-- So that the lines of a chatty script are read for its metrics together.
local READ_AFTER_MS = 2000
