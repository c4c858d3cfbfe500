export const TRANSFER_HANDLERS = {};
