// Stands in for the `baton` command in "baton serve" and "baton worker", and runs the same server bundle.
const { join } = require('node:path');
const { loadBundle } = require('./load.cjs');

process.argv[1] = join(__dirname, '../../../dist/infra/cli/main.js');
const loadProgram = loadBundle('server')['dist/infra/cli/server-bundle/program.js'];
loadProgram().then(({ runProgram }) => runProgram(process.argv.slice(2)));
