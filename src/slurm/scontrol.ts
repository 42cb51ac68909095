import type { ArrayTask, Gpu, GpuParts, Header, Job } from '../allocation/allocation.ts';
import { expandHosts } from '../base/hostlist.ts';
import { LIMITS } from '../base/limits.ts';
import { sum } from '../base/lists.ts';
import { parseClock } from '../base/units.ts';
import { parseGpuParts, parseGpus, parseOtherGres } from './gres.ts';
import { type Holding, parseTres } from './tres.ts';

export interface JobDetail {
  id?: string;
  state?: string;
  restarts?: number;
  array?: ArrayTask;
  batch?: Job['batch'];
  startedAt?: number;
  /** When Slurm will end it. Pre-emption with a GraceTime brings that forward. Absent while it is suspended. */
  endsAt?: number;
  /** It has been chosen for pre-emption, and runs only for its GraceTime. */
  isPreempted?: boolean;
  /** Its NodeList, which scontrol shows without `--details` too. */
  hosts: string[];
  /** Its GPUs on all nodes, where the site tracks them or the header gave `--gpus`. */
  gpus?: number;
  header?: Header;
  cpus?: number;
  /** How many threads of each core the job may use, where it has said. */
  threadsPerCore?: number;
  secondsLeft?: number;
  workDir?: string;
  /** Its last suspension or resumption, and its run time up to the last suspension and in all. */
  suspension?: { changedAt: number; secondsBefore: number; secondsRun?: number };
  /** In a heterogeneous job, those of all its components. */
  nodes: NodeDetail[];
  /** Only a heterogeneous job has these, in the order of `--het-group`. */
  components?: JobDetail[];
}

export interface NodeDetail {
  name: string;
  /** Absent where CPU_IDs is cut short. */
  cpus?: number;
  memoryMiB?: number;
  gpus: Gpu[];
  gpuParts?: GpuParts;
  gres?: Record<string, number>;
}

export interface Hardware {
  /** The CPUs that Slurm counts on one core. */
  threads: number;
  smt: boolean;
  installedGpus: number;
  cpus: number;
  memoryMiB: number;
  /** As `uname -m` gives it. Slurm knows it once the node has been up. */
  architecture?: string;
  features: string[];
}

export interface RunningStep {
  id: string;
  name: string;
  hosts: string[];
  holding: Holding;
  /** The srun that started it. */
  srun?: { host: string; pid: number };
}

const JOB_START = /(?=^\s*JobId=\d+ (?:Array|Het|Pack)?Job(?:Id|Name)=)/m;

/** Reads `scontrol show job -d`. Of several jobs, as for an array, it takes the one with `id`, or the first. */
export function parseJob(output: string, id?: string): JobDetail {
  const records = output
    .split(JOB_START)
    .filter((record) => /\bJobId=|\bCPU_IDs=/.test(record))
    .map(withoutJobName);
  const chosen = records.find((record) => field(record, 'JobId') === id) ?? records[0] ?? '';
  const leaderOf = (record: string) => /^\s*JobId=\d+ (?:Het|Pack)JobId=(\d+)/.exec(record)?.[1];
  const leader = leaderOf(chosen);
  if (!leader) return parseRecord(chosen);
  const offsetOf = (record: string) => Number(field(record, '(?:Het|Pack)JobOffset'));
  const components = records
    .filter((record) => leaderOf(record) === leader)
    .sort((a, b) => offsetOf(a) - offsetOf(b))
    .map(parseRecord);
  const hosts = components.flatMap((component) => component.hosts);
  return { ...parseRecord(chosen), hosts, nodes: components.flatMap(({ nodes }) => nodes), components };
}

/** Reads `scontrol --oneliner show node`. */
export function parseNodes(output: string): Map<string, Hardware> {
  return new Map(
    output
      .split(/(?=^NodeName=)/m)
      .filter((text) => text.startsWith('NodeName='))
      .map((text) => {
        const amount = (key: string) => Number(field(text, key)) || 1;
        const cores = amount('Sockets') * amount('CoresPerSocket');
        const hardware = {
          // A site may count only cores as CPUs on nodes that have threads.
          threads: amount('CPUTot') > cores ? amount('ThreadsPerCore') : 1,
          smt: amount('ThreadsPerCore') > 1,
          installedGpus: parseGpus(field(text, 'Gres') ?? '').length,
          cpus: amount('CPUTot'),
          memoryMiB: amount('RealMemory'),
          architecture: field(text, 'Arch'),
          features: field(text, 'AvailableFeatures')?.split(',') ?? [],
        };
        return [field(text, 'NodeName') ?? '', hardware];
      }),
  );
}

/** Reads `scontrol show step JOB`. The batch, extern and interactive steps hold nothing and are left out. */
export function parseSteps(output: string): RunningStep[] {
  return output.split(/(?=^StepId=\S+ UserId=)/m).flatMap((record) => {
    // The name is free text, and may look like fields.
    const [withName = '', name = ''] = / Name=(.*) Network=\S*(?=\s*$|\s+TRES=)/ms.exec(record) ?? [];
    const text = record.replace(withName, '');
    const id = field(text, 'StepId') ?? '';
    const hosts = field(text, 'NodeList');
    if (!/\.\d+$/.test(id) || !hosts || hosts === '(null)' || field(text, 'State') === 'PENDING') return [];
    const holding = parseTres(field(text, 'TRES') ?? '');
    holding.cpus ??= Number(field(text, 'CPUs')) || undefined;
    const [, host, pid] = /\sSrunHost:Pid=(\S+):(\d+)/.exec(text) ?? [];
    return [
      { id, name, hosts: expandHosts(hosts), holding, srun: host ? { host, pid: Number(pid) } : undefined },
    ];
  });
}

/** One setting in `scontrol show config`. */
export function configValue(output: string, key: string): string | undefined {
  return new RegExp(`^${key}\\s*=\\s*(.*)$`, 'm').exec(output)?.[1]?.trim();
}

/** One `Key=value` of a record. */
export function field(text: string, key: string): string | undefined {
  return new RegExp(`(?:^|\\s)${key}=(\\S*)`).exec(text)?.[1];
}

/** The name is free text, and may look like fields. It ends where the user's line begins. */
function withoutJobName(record: string): string {
  const name = /\bJobName=.*?(?=\n\s+UserId=\S*\(\d+\))/s.exec(record) ??
    /\bJobName=.*?(?= UserId=\S*\(\d+\) GroupId=|$)/m.exec(record) ?? [''];
  return record.replace(name[0], '');
}

function parseRecord(record: string): JobDetail {
  // From the command on come paths and comments, which are free text too.
  const [text = ''] = record.split(/\sCommand=/, 1);
  const [runTime, timeLimit] = ['RunTime', 'TimeLimit'].map((key) => parseClock(field(text, key) ?? ''));
  const nodes = nodesIn(text);
  const list = field(text, 'NodeList');
  const hosts = list && list !== '(null)' ? expandHosts(list) : [];
  const time = (key: string) => Number(field(text, key)) || undefined;
  const state = field(text, 'JobState');
  const isPreempted = time('PreemptTime') !== undefined;
  const [restarts, arrayId, index] = ['Restarts', 'ArrayJobId', 'ArrayTaskId'].map((key) => field(text, key));
  return {
    id: field(text, 'JobId'),
    state,
    restarts: restarts ? Number(restarts) : undefined,
    array: arrayId && index ? { id: arrayId, index } : undefined,
    batch: batchOf(text),
    suspension: suspensionOf(text, runTime),
    startedAt: time('StartTime'),
    // A job with no time limit is given an end a year away.
    endsAt: state === 'RUNNING' && (timeLimit !== undefined || isPreempted) ? time('EndTime') : undefined,
    isPreempted,
    hosts,
    gpus:
      parseTres(field(text, '(?:Alloc)?TRES') ?? '').gpus ||
      Number(/^\s*TresPerJob=\S*gpu\S*[:=](\d+)/m.exec(record)?.[1]) ||
      undefined,
    header: headerOf(text, record, nodes.length || hosts.length),
    cpus: Number(field(text, 'NumCPUs')) || undefined,
    threadsPerCore: Number(field(text, 'ReqB:S:C:T')?.split(':')[3]) || undefined,
    secondsLeft: timeLimit === undefined ? undefined : timeLimit - (runTime ?? 0),
    workDir: /^\s*WorkDir=(.*)$/m.exec(record)?.[1],
    nodes,
  };
}

function nodesIn(text: string): NodeDetail[] {
  return [
    ...text.matchAll(/\bNodes=(\S+)\s+CPU_IDs=(\S*)\s+Mem=(\d+)(?:[ \t]+GRES(?:_IDX)?=(\S*))?/g),
  ].flatMap(([, hosts = '', cpuIds = '', memory, gres = '']) => {
    const share = {
      cpus: countIds(cpuIds),
      memoryMiB: Number(memory) || undefined,
      gpus: parseGpus(gres),
      gpuParts: parseGpuParts(gres),
      gres: parseOtherGres(gres),
    };
    return expandHosts(hosts).map((name) => ({ name, ...share }));
  });
}

function suspensionOf(text: string, secondsRun?: number): JobDetail['suspension'] {
  const [changedAt, secondsBefore = 0] = ['SuspendTime', 'SecsPreSuspend'].map(
    (key) => Number(field(text, key)) || 0,
  );
  return changedAt ? { changedAt, secondsBefore, secondsRun } : undefined;
}

function batchOf(text: string): JobDetail['batch'] {
  const flag = field(text, 'BatchFlag');
  if (flag === undefined) return undefined;
  return {
    isBatch: Number(flag) > 0,
    mayRequeue: field(text, 'Requeue') === '1',
    tasksAtOnce: Number(field(text, 'ArrayTaskThrottle')) || undefined,
  };
}

function headerOf(text: string, record: string, nodeCount: number): Header | undefined {
  if (field(text, 'NumTasks') === undefined) return undefined;
  const tasksPerNode = Number(/NtasksPerN:B:S:C=(\d+)/.exec(text)?.[1]) || 1;
  const requests = [...record.matchAll(/^\s*TresPer(\w+)=(\S*)/gm)].map(([, per, list = '']) => {
    const [found, type, amount = 1] =
      /(?:^|[,/:])gpu(?::(?!\d+(?:,|$))([^:=,]+))?(?:[:=](\d+))?(?=,|$)/.exec(list) ?? [];
    return { per, list, type, amount: found ? Number(amount) : undefined };
  });
  const otherGres = (requests.find(({ per }) => per === 'Node')?.list.split(',') ?? [])
    .map((entry) => entry.replace(/^gres[/:]/, '').replace('=', ':'))
    .filter((entry) => !/^(gpu(:|$)|none$|$)/.test(entry));
  return {
    tasks: Number(field(text, 'NumTasks')) || tasksPerNode * nodeCount,
    cpusPerTask: Number(field(text, 'CPUs/Task')) || 1,
    cpusPerGpu: Number(/CpusPerTres=\S*gpu[:=](\d+)/.exec(record)?.[1]) || undefined,
    gpusPerTask: requests.find(({ per }) => per === 'Task')?.amount,
    gpusPerNode: requests.find(({ per }) => per === 'Node')?.amount,
    gpuType: requests.find(({ type }) => type)?.type,
    ...(otherGres.length > 0 && { otherGres }),
  };
}

/** scontrol prints at most 127 characters of the list, so a longer or unfinished one cannot be counted. */
function countIds(ids: string): number | undefined {
  if (ids.length >= 126 || !/^\d+(-\d+)?(,\d+(-\d+)?)*$/.test(ids)) return undefined;
  const total = sum(ids.split(','), (span) => {
    const [low = 0, high = low] = span.split('-').map(Number);
    return high - low + 1;
  });
  return total >= 1 && total <= LIMITS.perNode ? total : undefined;
}
