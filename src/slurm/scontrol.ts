import type { ArrayTask, Header, Job, Node } from '../allocation/allocation.ts';
import { expandHosts } from '../base/hostlist.ts';
import { LIMITS } from '../base/limits.ts';
import { sum } from '../base/lists.ts';
import { parseClock } from '../base/units.ts';
import { parseGpuParts, parseGpus, parseOtherGres } from './gres.ts';
import { type Holding, parseTres } from './tres.ts';

export type Suspension =
  { isSuspended: true } | { isSuspended: false; totalSeconds: number; resumedSecondsAgo: number };

export interface JobDetail {
  id?: string;
  state?: string;
  restarts?: number;
  array?: ArrayTask;
  batch?: Job['batch'];
  startedAt?: number;
  /** When Slurm will end it. Pre-emption with a GraceTime brings that forward. Absent while it is suspended. */
  endsAt?: number;
  /** The job has been chosen for pre-emption, and runs only for its GraceTime. */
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
  /** Absent when it has never been suspended. */
  suspension?: Suspension;
  /** In a heterogeneous job, those of all its components. */
  nodes: NodeDetail[];
  /** Only a heterogeneous job has these, in the order of `--het-group`. */
  components?: JobDetail[];
}

/** `cpus` is absent where CPU_IDs is cut short. */
type NodeDetail = Pick<Node, 'name' | 'memoryMiB' | 'gpus' | 'gpuParts' | 'gres'> & { cpus?: number };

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
  const records = output.split(/(?=^NodeName=)/m).filter((text) => text.startsWith('NodeName='));
  return new Map(records.map((text) => [field(text, 'NodeName') ?? '', hardwareOf(text)]));
}

function hardwareOf(text: string): Hardware {
  const amount = (key: string) => numberAt(text, key) ?? 1;
  return {
    // A site may count only cores as CPUs on nodes that have threads.
    threads: amount('CPUTot') > amount('Sockets') * amount('CoresPerSocket') ? amount('ThreadsPerCore') : 1,
    smt: amount('ThreadsPerCore') > 1,
    installedGpus: parseGpus(field(text, 'Gres') ?? '').length,
    cpus: amount('CPUTot'),
    memoryMiB: amount('RealMemory'),
    architecture: field(text, 'Arch'),
    features: field(text, 'AvailableFeatures')?.split(',') ?? [],
  };
}

/** Reads `scontrol show step JOB`. The batch, extern and interactive steps hold nothing and are left out. */
export function parseSteps(output: string): RunningStep[] {
  return output.split(/(?=^StepId=\S+ UserId=)/m).flatMap((record) => {
    // The name is free text, and may look like fields.
    const [withName = '', name = ''] = / Name=(.*) Network=\S*(?=\s*$|\s+TRES=)/ms.exec(record) ?? [];
    const text = record.replace(withName, '');
    const id = field(text, 'StepId') ?? '';
    const hosts = hostsAt(text, 'NodeList');
    if (!/\.\d+$/.test(id) || hosts.length === 0 || field(text, 'State') === 'PENDING') return [];
    const holding = parseTres(field(text, 'TRES') ?? '');
    holding.cpus ??= numberAt(text, 'CPUs');
    const [, host, pid] = /\sSrunHost:Pid=(\S+):(\d+)/.exec(text) ?? [];
    return [{ id, name, hosts, holding, srun: host ? { host, pid: Number(pid) } : undefined }];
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

/** The hosts of a field such as NodeList. */
export function hostsAt(text: string, key: string): string[] {
  const list = field(text, key);
  return list && list !== '(null)' ? expandHosts(list) : [];
}

/** Nothing for 0, or for a word such as "Unknown". */
function numberAt(text: string, key: string): number | undefined {
  return Number(field(text, key)) || undefined;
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
  const hosts = hostsAt(text, 'NodeList');
  const state = field(text, 'JobState');
  const isPreempted = numberAt(text, 'PreemptTime') !== undefined;
  const [restarts, arrayId, index] = ['Restarts', 'ArrayJobId', 'ArrayTaskId'].map((key) => field(text, key));
  return {
    id: field(text, 'JobId'),
    state,
    restarts: restarts ? Number(restarts) : undefined,
    array: arrayId && index ? { id: arrayId, index } : undefined,
    batch: batchOf(text),
    suspension: suspensionOf(text, runTime),
    startedAt: numberAt(text, 'StartTime'),
    // A job with no time limit is given an end a year away.
    endsAt:
      state === 'RUNNING' && (timeLimit !== undefined || isPreempted) ? numberAt(text, 'EndTime') : undefined,
    isPreempted,
    hosts,
    gpus:
      parseTres(field(text, '(?:Alloc)?TRES') ?? '').gpus ||
      Number(/^\s*TresPerJob=\S*gpu\S*[:=](\d+)/m.exec(record)?.[1]) ||
      undefined,
    header: headerOf(text, record, nodes.length || hosts.length),
    cpus: numberAt(text, 'NumCPUs'),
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

/** SuspendTime is that of the last suspension or resumption, and SecsPreSuspend the run time up to the last suspension. */
function suspensionOf(text: string, secondsRun?: number): Suspension | undefined {
  if (field(text, 'JobState') === 'SUSPENDED') return { isSuspended: true };
  const changedAt = numberAt(text, 'SuspendTime');
  if (!changedAt) return undefined;
  const secondsBefore = numberAt(text, 'SecsPreSuspend') ?? 0;
  const totalSeconds = changedAt - (numberAt(text, 'StartTime') ?? 0) - secondsBefore;
  return {
    isSuspended: false,
    totalSeconds,
    resumedSecondsAgo: (secondsRun ?? secondsBefore) - secondsBefore,
  };
}

function batchOf(text: string): JobDetail['batch'] {
  const flag = field(text, 'BatchFlag');
  if (flag === undefined) return undefined;
  return {
    isBatch: Number(flag) > 0,
    mayRequeue: field(text, 'Requeue') === '1',
    tasksAtOnce: numberAt(text, 'ArrayTaskThrottle'),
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
