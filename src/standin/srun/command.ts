import { foldHosts } from '../../base/hostlist.ts';
import { slurmStepName } from '../../base/step-names.ts';
import { valuesOf } from '../../base/tool.ts';
import type { Launch, LaunchSpec, RunSpec } from '../../launchers/launcher.ts';
import { NO_FILES } from '../../launchers/outputs.ts';
import { reportsFor } from '../../launchers/wrapper.ts';
import { gresCounts, gresEntries } from '../../placement/gres.ts';
import { fullGpuMask } from '../../placement/holding.ts';
import { place } from '../../placement/place.ts';
import { type LineOption, wordOf } from '../../placement/plain-srun/line.ts';
import type { SrunOptions } from '../../placement/plain-srun/options.ts';
import { Pool } from '../../placement/pool.ts';
import { lineRankCommand } from '../line/rank.ts';
import { allowsWrapper, type LineChange, perTaskVariable } from './grant.ts';
import type { LineResources } from './rules.ts';
import { sharedChange, withinClaim } from './shared.ts';

/** The user's own line, with only what placement needs changed. `reportsTo` is a folder for the ranks' reports. */
export function lineLaunch(
  srun: string,
  resources: LineResources,
  spec: RunSpec,
  reportsTo?: string,
): Launch {
  const { srunOptions, shape } = resources;
  const isWrapped = allowsWrapper(srunOptions);
  const changes = [
    ...(shape.hold === 'shared' ? [sharedChange(resources, spec)] : exclusiveChanges(resources, spec)),
    isWrapped ? wrapperChange(srunOptions, spec) : {},
    { flags: ['--immediate'] }, // srun gives up at once, and costep does the waiting aloud
  ];
  const dropped = new Set(changes.flatMap(({ drops = [] }) => drops));
  const kept = srunOptions.line.options.filter(({ name }) => !dropped.has(name)).map(wordOf);
  const restored = Object.assign({}, ...changes.map(({ restored }) => restored));
  const command = isWrapped
    ? withinClaim(spec, resources, lineRankCommand(spec, restored, reportsTo))
    : spec.step.command;
  // Reports by file may never come, so the record does not promise them.
  const reports = reportsTo ? 'start' : reportsFor(spec);
  return {
    commands: [[srun, ...kept, ...changes.flatMap(({ flags = [] }) => flags), '--', ...command]],
    env: Object.assign({}, ...changes.map(({ env }) => env)),
    files: changes.flatMap(({ hostfile }) => (hostfile ? [{ path: spec.hostfile, lines: hostfile }] : [])),
    outputs: NO_FILES,
    reports: isWrapped ? reports : 'none',
  };
}

function exclusiveChanges(resources: LineResources, spec: LaunchSpec): LineChange[] {
  const { cpus, gpus, memory, allocation } = resources;
  const overlap = allocation.inside ? { flags: ['--overlap'] } : {}; // the step that it runs in holds CPUs
  return [nodesChange(resources, spec), cpus, gpus, gresChange(resources, spec), memory, overlap];
}

/** Slurm lays the ranks out by itself on the nodes that it is given. Only counts that other steps forced take a hostfile. */
function nodesChange({ srunOptions, layout, shape }: LineResources, spec: LaunchSpec): LineChange {
  const { placement, nodeSet } = spec;
  const hosts = placement.shares.map(({ host }) => host);
  if (shape.fixed) return {};
  const alone = place(new Pool(nodeSet), { ...shape, only: hosts, nodeCount: hosts.length });
  const isSlurmsLayout = alone?.shares.every(({ ranks }, index) => ranks === placement.shares[index]?.ranks);
  if (layout.isFlexible && !isSlurmsLayout) {
    return {
      drops: ['exclude'],
      env: { SLURM_HOSTFILE: spec.hostfile },
      hostfile: placement.hosts,
      restored: {
        ...valuesOf(['SLURM_HOSTFILE', 'SLURM_ARBITRARY_NODELIST'], srunOptions.env),
        SLURM_DISTRIBUTION: shape.plane ? 'cyclic' : 'block',
      },
    };
  }
  if (hosts.length === nodeSet.nodes.length) return {};
  const nodelist = `--nodelist=${foldHosts(hosts)}`;
  if (hosts.length === layout.nodes.length) return { flags: [nodelist] };
  return {
    flags: [nodelist, `--nodes=${hosts.length}`],
    restored: valuesOf(['SLURM_JOB_NUM_NODES'], srunOptions.env),
  };
}

function gresChange({ srunOptions, gpus, gres, shape }: LineResources, spec: LaunchSpec): LineChange {
  if (!gpus.isPart && !gres.isPart) return {};
  const { placement, allocation } = spec;
  const type = shape.gpuType ? `${shape.gpuType}:` : '';
  // A step that names any generic resource inherits none of the job's.
  const uncounted = allocation.header?.otherGres?.filter((entry) => !gresCounts([entry], spec.nodeSet)) ?? [];
  const [onNode, other] = new Set(placement.shares.map((share) => share.gpus.length));
  const isEven = other === undefined;
  const entries = [
    ...(gpus.isPart && isEven ? [`gpu:${type}${onNode}`] : []),
    ...gresEntries(placement),
    ...uncounted,
  ];
  const flags = entries.length > 0 ? [`--gres=${entries.join(',')}`] : [];
  if (!gpus.isPart || isEven) return { flags };
  // --gpu-bind=none would leave CUDA_VISIBLE_DEVICES unset. A mask of all GPUs gives each rank the step's.
  const mask = allocation.release.bindsGpus ? [`--gpu-bind=mask_gpu:${fullGpuMask(allocation.nodes)}`] : [];
  const changed = ['SLURM_TRES_BIND', 'SLURMD_TRES_BIND', 'SLURM_GPUS_PER_TASK', 'SLURM_GPU_BIND'];
  return {
    flags: [`--gpus-per-task=${type}${shape.gpusPerRank}`, ...mask, ...flags],
    restored: valuesOf([...changed, ...perTaskVariable(srunOptions)], srunOptions.env),
  };
}

function wrapperChange(srunOptions: SrunOptions, { allocation, watched }: LaunchSpec): LineChange {
  const { LC_ALL: locale } = srunOptions.env;
  const jobName = srunOptions.get('job-name');
  // bash complains of a locale that the node lacks.
  const hidesLocale = locale && /^ALL(?!.*LC_ALL)/i.test(srunOptions.get('export') ?? 'ALL');
  // A step's own line may run on another node than the ledger's, so it is known by its name.
  const claim = allocation.inside && watched?.claim;
  const isNamed = srunOptions.isOnLine('job-name') && !claim;
  const value = claim ? slurmStepName(srunOptions.name, claim) : srunOptions.name;
  // The step would be named bash. Naming it changes SLURM_JOB_NAME, and with that %x.
  const name = isNamed ? [] : [{ name: 'job-name', value }, ...patternsWith(srunOptions, jobName)];
  return {
    flags: name.map(wordOf),
    env: hidesLocale ? { LC_ALL: undefined } : {},
    restored: {
      ...(!isNamed && jobName && { SLURM_JOB_NAME: jobName }),
      ...(hidesLocale && { LC_ALL: locale }),
    },
  };
}

function patternsWith(srunOptions: SrunOptions, jobName: string | undefined): LineOption[] {
  return ['input', 'output', 'error'].flatMap((name) => {
    const pattern = srunOptions.get(name) ?? '';
    const value = pattern.replace(/%(%|\d*x)/g, (field) => (field === '%%' ? field : (jobName ?? field)));
    // One backslash turns every pattern off.
    return value === pattern || pattern.includes('\\') ? [] : [{ name, value }];
  });
}
