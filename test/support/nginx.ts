import { join } from 'node:path';
import { reservePort } from '../../infra/local/ports.js';
import { canTest, failureOf } from './abilities.js';
import { tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';
import { until } from './until.js';

const NGINX = ['nginx', '/usr/sbin/nginx'].find((program) => failureOf([program, '-v']) === null);

export function hasNginx(): boolean {
  return canTest('nginx', NGINX ? null : 'nginx is not on PATH.');
}

/** With nothing but `proxy_pass`, so it buffers, gives up after 60 s, and refuses bodies over 1 MiB. */
export async function startNginx(upstream: string) {
  const { port } = await reservePort();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${kind};`,
  );
  const folder = tempFolder({
    'nginx.conf': `daemon off; master_process off; pid nginx.pid; events {}
      http {
        access_log off; ${temporary.join(' ')}
        server { listen 127.0.0.1:${port}; location / { proxy_pass ${upstream}; } }
      }`,
  });
  const nginx = new TestProcess('nginx', [
    `${NGINX}`,
    '-p',
    folder,
    '-c',
    join(folder, 'nginx.conf'),
    '-e',
    'stderr',
  ]);
  const url = `http://127.0.0.1:${port}`;
  await until(() => fetch(`${url}/health`), 'nginx to listen');
  return Object.assign(nginx, { url });
}
