import { isIPv6, SocketAddress } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { Variables } from '../process/worker-variables.js';
import { isLoopback } from './addresses.js';

/** This node's place among those of an attempt. */
export interface NodePlace {
  rank: number;
  /** By rank. */
  addresses: string[];
  /** A free port of rank 0's. */
  masterPort: number;
}

function interfaceWith(address: string): string | undefined {
  const usualSpelling = new SocketAddress({ address, family: isIPv6(address) ? 'ipv6' : 'ipv4' }).address;
  // The loopback interface lists only one of its many addresses.
  const wanted = isLoopback(address) ? '127.0.0.1' : usualSpelling;
  const all = Object.entries(networkInterfaces());
  return all.find(([, addresses]) => addresses?.some((each) => each.address === wanted))?.[0];
}

/** Baton's to set. RANK, LOCAL_RANK and WORLD_SIZE are left to the launcher. */
export function placeVariables({ rank, addresses, masterPort }: NodePlace): Variables {
  const [master = ''] = addresses;
  const nodes = String(addresses.length);
  return {
    BATON_NODES: nodes,
    BATON_NODE_RANK: String(rank),
    BATON_NODE_ADDRESSES: addresses.join(','),
    PET_NNODES: nodes,
    PET_NODE_RANK: String(rank),
    PET_MASTER_ADDR: master,
    PET_MASTER_PORT: String(masterPort),
    MASTER_ADDR: master,
    MASTER_PORT: String(masterPort),
    NODE_RANK: String(rank),
  };
}

/** The job's `env` may override these. */
export function launcherDefaults({ rank, addresses }: NodePlace, gpus: number): Variables {
  const own = addresses[rank] ?? addresses[0] ?? '';
  const networkInterface = interfaceWith(own);
  return {
    PET_NPROC_PER_NODE: String(Math.max(1, gpus)),
    // Without these, a c10d rendezvous and Gloo go by the host's name, which the other nodes may not know.
    PET_LOCAL_ADDR: own,
    ...(networkInterface && {
      GLOO_SOCKET_IFNAME: networkInterface,
      NCCL_SOCKET_IFNAME: `=${networkInterface}`,
    }),
  };
}
