import type { Allocation } from '../allocation/allocation.ts';
import { present } from '../base/lists.ts';
import { say } from '../base/voice.ts';
import { askSlurm } from '../slurm/client.ts';
import { discover } from '../slurm/discover.ts';
import type { Check } from './check.ts';
import { inheritedIn, type NodeKind, readNodeKinds, settingsIn } from './facts.ts';
import { checkPlainMpirun, checkPlainSrun } from './plain.ts';
import { runProbes } from './probes.ts';
import { siteChecks } from './site.ts';

export interface Examination {
  allocation: Allocation;
  /** Empty where the nodes could not be asked. */
  nodeKinds: NodeKind[];
  settings: Record<string, string>;
  inherited: Record<string, string>;
  checks: Check[];
  canOverlap: boolean;
}

/** Tries small steps here, and looks at the site. A number is the exit code after a signal. */
export async function examine(local?: boolean): Promise<Examination | number> {
  const env = { ...process.env };
  const allocation = await discover({ local, wantsGpus: true }, env);
  const isSlurm = allocation.kind === 'slurm';
  say('trying small steps; this takes a few seconds');
  const config = isSlurm ? await askSlurm('scontrol', ['show', 'config']) : undefined;
  const probed = await runProbes(allocation, env, local);
  if (typeof probed === 'number') return probed;
  const canOverlap = probed.some(({ code, status }) => code === 'overlap' && status === 'ok');
  const srun = isSlurm && canOverlap && !allocation.inside && (await checkPlainSrun(allocation, env));
  const mpirun = await checkPlainMpirun(allocation);
  const settings = settingsIn(config?.ok ? config.text : '');
  const nodeKinds = await readNodeKinds(allocation, env);
  const checks = [...probed, ...siteChecks(allocation, settings, nodeKinds), ...present([mpirun, srun])];
  return { allocation, nodeKinds, settings, inherited: inheritedIn(env), checks, canOverlap };
}
