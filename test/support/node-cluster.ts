import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Cluster, type ClusterOptions, type Machine, startClusterOf } from './cluster.js';
import { HEAD_ADDRESS, type Network, type NetworkNode, startNetwork } from './networks.js';
import { tempFolder } from './temp-folder.js';

// The shell stays in its own folder while that is covered, and so can mount it again.
const SEE_ONLY_OWN_DISK = `own=$1 store=$2 && shift 2 && cd "$own" &&
  mount -t tmpfs none "$store" && mount -t tmpfs none "\${own%/*}" && mkdir "$own" &&
  mount --no-canonicalize --bind . "$own" && cd / && exec "$@"`;

/**
 * A cluster whose workers have each a network namespace and a disk of their own, and join the head over one switch.
 * They see neither the store nor each other's work folders. Other temporary folders, such as a Gate's, are shared.
 * Redis and the API run beside the test, and of the two only the API answers at the head's address.
 */
export class NodeCluster extends Cluster {
  private readonly disks = tempFolder();
  private readonly nodes = new Map<string, NetworkNode>();
  private apiOffered: Promise<void> | undefined;

  constructor(
    private readonly network: Network,
    ...parts: ConstructorParameters<typeof Cluster>
  ) {
    super(...parts);
  }

  /** The machine of the worker with this id, which outlasts the worker's restarts. */
  node(id: string | null): NetworkNode {
    const node = this.nodes.get(id ?? '');
    if (!node) throw new Error(`No worker ${id} was started`);
    return node;
  }

  /** Silently loses all packets between two workers, which still reach everyone else. Gives what mends that. */
  cut(one: string, other: string): () => void {
    const [a, b] = [this.node(one), this.node(other)];
    a.dropPacketsTo(b);
    b.dropPacketsTo(a);
    return () => {
      a.deliverPacketsTo(b);
      b.deliverPacketsTo(a);
    };
  }

  override async startLinkProxy() {
    const { link } = await super.startLinkProxy();
    await this.network.offerOnHead(link.port);
    return { link, env: { BATON_JOIN_URL: `http://${HEAD_ADDRESS}:${link.port}` } };
  }

  override async stop(): Promise<void> {
    await super.stop();
    await this.network.stop();
  }

  protected override async machineFor(id: string): Promise<Machine> {
    const port = this.join?.port as number;
    this.apiOffered ??= this.network.offerOnHead(port);
    if (!this.nodes.has(id)) this.nodes.set(id, await this.network.addNode());
    await this.apiOffered;
    const workDir = join(this.disks, id);
    mkdirSync(workDir, { recursive: true });
    const ownDisk = ['unshare', '--mount', 'sh', '-c', SEE_ONLY_OWN_DISK, 'sh'];
    return {
      workDir,
      wrapper: [...this.node(id).wrapper, ...ownDisk, workDir, fileURLToPath(this.storeUrl)],
      env: { BATON_JOIN_URL: `http://${HEAD_ADDRESS}:${port}`, no_proxy: '*' },
    };
  }
}

/** Starts two workers by default. Ask `canMakeNetworks` first. */
export async function startNodeCluster(
  options: Omit<ClusterOptions, 'joined' | 'store'> = {},
): Promise<NodeCluster> {
  const network = await startNetwork();
  return startClusterOf((...parts) => new NodeCluster(network, ...parts), {
    workers: 2,
    ...options,
    joined: true,
  });
}
