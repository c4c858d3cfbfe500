/** A program that Baton, its tests or its benchmarks run. */
export interface Tool {
  /** As a message names it. */
  title: string;
  /** The executables that will do. An install provides the first. */
  programs: [string, ...string[]];
  condaPackage: string;
  debianPackage?: string;
  brewPackage?: string;
  /** Judges what `--version` prints. Without it, any version will do. */
  accepts?: (version: string) => boolean;
}

export const REDIS: Tool = {
  title: 'Redis 7 or later',
  programs: ['redis-server', 'valkey-server'],
  condaPackage: 'redis-server>=7',
  debianPackage: 'redis-server',
  brewPackage: 'redis',
  accepts: (version) => Number(/\bv=(\d+)\./.exec(version)?.[1]) >= 7,
};
