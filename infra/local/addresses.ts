import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { hostname, networkInterfaces } from 'node:os';
import { isLoopback } from '../../functions/host/browser-guard.js';

const EVERY_ADDRESS = ['0.0.0.0', '[::]'];
// Containers and virtual machines on this host come in through these, and other machines do not.
const LOCAL_BRIDGE = /^(docker|br-|virbr|cni|podman|lxcbr|lxdbr)/;

function ownAddress(): string {
  const addresses = Object.entries(networkInterfaces())
    .filter(([name]) => !LOCAL_BRIDGE.test(name))
    .flatMap(([, each = []]) => each);
  return addresses.find(({ family, internal }) => family === 'IPv4' && !internal)?.address ?? hostname();
}

async function nameInCertificate(file: string): Promise<string | undefined> {
  const names = new X509Certificate(await readFile(file)).subjectAltName ?? '';
  return [...names.matchAll(/(?:DNS|IP Address):([\w.-]+)(?=,|$)/g)]
    .map(([, name = '']) => name)
    .find((name) => !isLoopback(name));
}

/** Where this machine and where others reach an API that listens at `listening`, which may be on 0.0.0.0. */
export async function addressesOf(
  listening: string,
  tlsCertFile: string | undefined,
): Promise<{ url: string; publicUrl: string }> {
  const { protocol, hostname: host, port } = new URL(listening);
  if (isLoopback(host)) return { url: listening, publicUrl: listening };
  const at = (name: string): string => `${protocol}//${name}${port && `:${port}`}`;
  const certified = tlsCertFile && (await nameInCertificate(tlsCertFile));
  if (certified) return { url: at(certified), publicUrl: at(certified) };
  if (EVERY_ADDRESS.includes(host)) return { url: at('127.0.0.1'), publicUrl: at(ownAddress()) };
  return { url: listening, publicUrl: listening };
}
