/** The calls with which a joined worker reaches the store. */
export const TRANSFER_CALLS = {};
