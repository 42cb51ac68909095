import type { Gpu, Header } from '../allocation/allocation.ts';
import { numberedGpus } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { expandHosts } from '../base/hostlist.ts';
import { LIMITS } from '../base/limits.ts';
import { expandNumbers, sum, unique } from '../base/lists.ts';
import { parseClock } from '../base/units.ts';
import { number, shown } from '../base/words.ts';
import { type Holding, parseTres } from './tres.ts';

export interface JobDetail {
  id?: string;
  state?: string;
  header?: Header;
  cpus?: number;
  secondsLeft?: number;
  workDir?: string;
  heterogeneous: boolean;
  /** `cpus` is absent where CPU_IDs is cut short. */
  nodes: { name: string; cpus?: number; memoryMiB?: number; gpus: Gpu[] }[];
}

export interface Hardware {
  /** The CPUs that Slurm counts on one core. */
  threads: number;
  smt: boolean;
  installedGpus: number;
  down: boolean;
}

export interface RunningStep {
  id: string;
  name: string;
  hosts: string[];
  holding: Holding;
  /** The srun that started it. */
  srun?: { host: string; pid: number };
}

/** Reads `scontrol show job -d`. Of several jobs, as for an array, it takes the one with `id`, or the first. */
export function parseJob(output: string, id?: string): JobDetail {
  const records = output.split(/(?=^\s*JobId=)/m).filter((record) => /\bJobId=|\bCPU_IDs=/.test(record));
  const text = records.find((record) => field(record, 'JobId') === id) ?? records[0] ?? '';
  const [runTime, timeLimit] = ['RunTime', 'TimeLimit'].map((key) => parseClock(field(text, key) ?? ''));
  const nodes = [
    ...text.matchAll(/\bNodes=(\S+)\s+CPU_IDs=(\S*)\s+Mem=(\d+)(?:[ \t]+GRES(?:_IDX)?=(\S*))?/g),
  ].flatMap(([, hosts = '', cpuIds = '', memory, gres = '']) => {
    const share = { cpus: countIds(cpuIds), memoryMiB: Number(memory) || undefined, gpus: parseGpus(gres) };
    return expandHosts(hosts).map((name) => ({ name, ...share }));
  });
  return {
    id: field(text, 'JobId'),
    state: field(text, 'JobState'),
    header: headerOf(text, nodes.length),
    cpus: Number(field(text, 'NumCPUs')) || undefined,
    secondsLeft: timeLimit === undefined ? undefined : timeLimit - (runTime ?? 0),
    workDir: /^\s*WorkDir=(.*)$/m.exec(text)?.[1],
    heterogeneous: /^\s*JobId=\d+ (Het|Pack)JobId=/m.test(text),
    nodes,
  };
}

/** Reads `scontrol --oneliner show node`. */
export function parseNodes(output: string): Map<string, Hardware> {
  return new Map(
    output.split(/(?=^NodeName=)/m).map((text) => {
      const amount = (key: string) => Number(field(text, key)) || 1;
      const cores = amount('Sockets') * amount('CoresPerSocket');
      const hardware = {
        // A site may count only cores as CPUs on nodes that have threads.
        threads: amount('CPUTot') > cores ? amount('ThreadsPerCore') : 1,
        smt: amount('ThreadsPerCore') > 1,
        installedGpus: parseGpus(field(text, 'Gres') ?? '').length,
        down: /DOWN|NOT_RESPONDING|\*/.test(field(text, 'State') ?? ''),
      };
      return [field(text, 'NodeName') ?? '', hardware];
    }),
  );
}

/** Reads `scontrol show step JOB`. The batch, extern and interactive steps hold nothing and are left out. */
export function parseSteps(output: string): RunningStep[] {
  return output.split(/(?=^StepId=)/m).flatMap((text) => {
    const id = field(text, 'StepId') ?? '';
    const hosts = field(text, 'NodeList');
    if (!/\.\d+$/.test(id) || !hosts || hosts === '(null)' || field(text, 'State') === 'PENDING') return [];
    const holding = parseTres(field(text, 'TRES') ?? '');
    holding.cpus ??= Number(field(text, 'CPUs')) || undefined;
    const name = /\sName=(.*?)\s+Network=/.exec(text)?.[1] ?? '';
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

function field(text: string, key: string): string | undefined {
  return new RegExp(`(?:^|\\s)${key}=(\\S*)`).exec(text)?.[1];
}

function headerOf(text: string, nodeCount: number): Header | undefined {
  if (field(text, 'NumTasks') === undefined) return undefined;
  const tasksPerNode = Number(/NtasksPerN:B:S:C=(\d+)/.exec(text)?.[1]) || 1;
  const asked = [...text.matchAll(/^\s*TresPer(\w+)=(.*)/gm)].map(([, per, list = '']) => {
    const [found, type, amount = 1] =
      /(?:^|[,/:])gpu(?::(?!\d+(?:,|$))([^:=,]+))?(?:[:=](\d+))?(?=,|$)/.exec(list.trim()) ?? [];
    return { per, type, amount: found ? Number(amount) : undefined };
  });
  return {
    tasks: Number(field(text, 'NumTasks')) || tasksPerNode * nodeCount,
    cpusPerTask: Number(field(text, 'CPUs/Task')) || 1,
    gpusPerTask: asked.find(({ per }) => per === 'Task')?.amount,
    gpuType: asked.find(({ type }) => type)?.type,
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

/** "gpu:a100:2(IDX:0,2),gpu:1g.10gb:1(IDX:3)", beside other resources. The result is in index order. */
function parseGpus(gres: string): Gpu[] {
  const found = [...gres.matchAll(/(?:^|,)gpu((?::(?:\(null\)|[^:,()]+))*)(?:\(([^)]*)\))?(?=,|$)/g)].flatMap(
    ([entry, middle = '', detail = '']) => {
      const parts = middle.split(':').filter((part) => part && part !== '(null)');
      const stated = /^\d+$/.test(parts.at(-1) ?? '') ? parts.pop() : /CNT:(\d+)/.exec(detail)?.[1];
      if (/\d{5}/.test(`${stated} ${detail}`))
        throw new Refusal(`${shown(entry)} is past the limit of ${number(9999)} GPUs a node.`);
      const indices = detail.startsWith('IDX:') ? unique(expandNumbers(detail)) : [];
      const length = stated === undefined ? indices.length : Number(stated);
      return Array.from({ length }, (_, i) => ({ index: indices[i] ?? 0, type: parts[0] }));
    },
  );
  return numberedGpus(found.sort((a, b) => a.index - b.index).map(({ type }) => type));
}
