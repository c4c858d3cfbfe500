// For a worker's NODE_OPTIONS. What it says as rank 0 reaches the other members late, as over a real network.
const { subscribe } = require('node:diagnostics_channel');

const DELAY_MS = 150;

subscribe('net.server.socket', ({ socket }) => {
  for (const method of ['write', 'destroySoon']) {
    const atOnce = socket[method].bind(socket);
    socket[method] = (...args) => Boolean(setTimeout(atOnce, DELAY_MS, ...args));
  }
});
