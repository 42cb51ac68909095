import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { commandLine } from '../../base/shell.ts';
import { ask } from '../../base/tool.ts';
import { onEachNode } from '../../probe/probe.ts';
import { cleaning } from '../../slurm/leaked-variables.ts';
import type { RunContext, RunSpec } from '../launcher.ts';

/** What srun needs to find its job and its cluster. */
const OF_SRUN =
  /^(PATH|LD_LIBRARY_PATH|SLURM_(JOB_ID|CONF|CONF_SERVER|STEPMGR|HET_SIZE|JOB_ID_HET_GROUP_\d+))$/;

/**
 * A private folder for what one run's mpiruns keep while they run. Its name is random, so no other user can
 * make it first. Open MPI's daemons make it on their own nodes too, and leave it there.
 */
export class Scratch {
  private root?: string;
  private readonly hosts = new Set<string>();

  constructor(private readonly context: RunContext) {}

  folderFor({ serial, placement, step }: RunSpec): string {
    const isNew = !this.root;
    this.root ??= mkdtempSync('/tmp/costep-mpi-');
    const known = this.hosts.size;
    const spreads = this.context.allocation.kind === 'slurm' && step.launcher.startsWith('openmpi');
    for (const { host } of spreads ? placement.shares : [])
      if (host !== this.context.env.SLURMD_NODENAME) this.hosts.add(host);
    if (isNew || this.hosts.size > known) this.tellReaper(this.root);
    const folder = join(this.root, String(serial));
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    return folder;
  }

  async remove(): Promise<void> {
    if (!this.root) return;
    rmSync(this.root, { recursive: true, force: true });
    const { env } = this.context;
    await Promise.all(
      this.removalsElsewhere(this.root).map(([program = '', ...args]) =>
        ask(program, args, { env: { ...env, ...cleaning(env) }, timeoutMs: 15_000 }),
      ),
    );
    this.context.reaper.finishWith(':');
  }

  private tellReaper(root: string): void {
    const variables = Object.entries(this.context.env).flatMap(([name, value]) =>
      OF_SRUN.test(name) && !value?.includes('\n') ? [`${name}=${value}`] : [],
    );
    const elsewhere = this.removalsElsewhere(root).map((command) => ['env', ...variables, ...command]);
    this.context.reaper.finishWith([['rm', '-rf', root], ...elsewhere].map(commandLine).join('; '));
  }

  private removalsElsewhere(root: string): string[][] {
    return onEachNode([...this.hosts], this.context.allocation, ['/bin/rm', '-rf', root]);
  }
}
