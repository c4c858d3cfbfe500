// Installs what the framework tests need, which they cannot do themselves once they have no network.
import { REDIS } from '../../infra/local/tools/tool.js';
import { MINIO, toolPath } from '../support/tools.js';
import { frameworksPython } from './python.js';

await Promise.all([REDIS, MINIO].map(toolPath));
await frameworksPython();
