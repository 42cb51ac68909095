import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expandHosts } from '../../src/base/hostlist.ts';
import type { Cluster } from '../rig/cluster.ts';
import type { Site } from '../rig/config.ts';
import type { Folder } from '../rig/folder.ts';
import { PROJECT } from '../rig/project.ts';

export interface Case {
  header: string;
  /** Lines of bash, in which ./see is a rank that prints what it sees. */
  script: string;
}

/**
 * `same`: nothing differs. `told`: the ranks got fewer CPUs or GPUs, and costep said so. `runs`: srun turned
 * the line down and costep ran it. `differs`: anything else, which is a fault.
 */
export interface Judgement {
  verdict: 'same' | 'told' | 'runs' | 'differs';
  isPlaced: boolean;
  differences: string[];
}

/** Job IDs that no other number in a test's output looks like. */
export function twinSite(site: Site): Site {
  return { confine: true, accounting: false, ...site, conf: ['FirstJobId=770001', ...(site.conf ?? [])] };
}

/** What differs between any two jobs. */
const OF_THE_MOMENT = /^(\d+: )?rank [^=]* (\w+_(PORT|PID|TIME)|PMIX?_\w+|SLURM_PMI\w+|SLURM_PTY_\w+)=/;
/** What follows from a rank's CPUs and GPUs. */
const OF_RESOURCES =
  /rank [^=]* (gpus|affinity|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|SLURM_(CPUS_ON_NODE|GPUS_ON_NODE|STEP_GPUS|CPU_BIND\w*))=/;
/** A step's own count of its GPUs on the node, where each rank is bound to the same ones as under srun. */
const OF_STEPS_GPUS = /rank [^=]* SLURM_(GPUS_ON_NODE|STEP_GPUS)=/;
/** What costep's own flags leave behind, where no shell can stand in front of the ranks to undo it. */
const OF_ADDED_FLAGS = /rank [^=]* SLURMD?_(MEM_PER_\w+|CPUS_PER_TASK|TRES_\w+|GPUS(_PER_NODE)?)=/;
/** srun's remark on a count of nodes that costep has settled for it. */
const SPARED_WARNING = /^srun: +stderr srun: warning: can't honor --ntasks-per-node/i;
const LESS = /^costep: .* where srun alone /m;

/** Runs a case under plain srun and under the shim, each alone in a job of its own, and compares them. */
export async function twin(cluster: Cluster, { header, script }: Case): Promise<Judgement> {
  const folder = cluster.folder();
  const plain = await observe(cluster, folder, header, script, ':');
  const standIn = await observe(cluster, folder, header, script, 'eval "$(costep shim)"');
  const only = (a: string[], b: string[], mark: string) => without(a, b).map((fact) => `${mark} ${fact}`);
  const all = [
    ...only(plain.facts, standIn.facts, 'srun:  '),
    ...only(standIn.facts, plain.facts, 'costep:'),
  ];
  const isTold = LESS.test(standIn.words);
  const excuses = [
    SPARED_WARNING,
    isTold ? OF_RESOURCES : OF_STEPS_GPUS,
    ...(/--bcast|--multi-prog/.test(script) ? [OF_ADDED_FLAGS] : []),
  ];
  const differences = [
    ...standIn.strays,
    ...all.filter((fact) => !excuses.some((excuse) => excuse.test(fact))),
  ];
  const { isPlaced } = standIn;
  if (plain.wasTurnedDown && isPlaced && standIn.code === 0)
    return { verdict: 'runs', isPlaced, differences };
  if (differences.length > 0)
    return { verdict: 'differs', isPlaced, differences: [...differences, standIn.words] };
  if (isTold && all.length === 0)
    return { verdict: 'differs', isPlaced, differences: [`untrue: ${standIn.words}`] };
  return { verdict: isTold ? 'told' : 'same', isPlaced, differences };
}

async function observe(cluster: Cluster, folder: Folder, header: string, script: string, first: string) {
  for (const name of readdirSync(folder.path)) rmSync(join(folder.path, name), { recursive: true });
  folder.write('see', readFileSync(join(PROJECT, 'test/twin/see')));
  // Both jobs must get the same nodes, so the last one must be gone.
  await cluster.login(`await bash -c '[[ -z $(squeue -h) ]]'`, folder);
  const ran = await cluster.sbatch(`${header} -J twin`, `${first}\n${script}`, folder);
  const isCosteps = (line: string) => /^(costep:| {2}\S)/.test(line);
  const errors = ran.err.split('\n');
  const files = readdirSync(folder.path).filter((name) => !/^(job\.\w+|see|\.costep)$/.test(name));
  const facts = [
    `exit code ${ran.code}`,
    ...ran.out.split('\n'),
    ...errors.filter((line) => !isCosteps(line)).map((line) => `stderr ${line}`),
    ...files
      .filter((name) => statSync(join(folder.path, name)).isFile())
      .flatMap((name) => [
        `file ${name}`,
        ...folder
          .lines(name)
          .filter(isLasting)
          .map((line) => `${name}: ${line}`),
      ]),
  ];
  return {
    code: ran.code,
    facts: facts.filter(isLasting).map(neutral),
    words: errors.filter(isCosteps).join('\n'),
    wasTurnedDown: /Unable to create step/.test(ran.err),
    ...placementIn(folder, ran.job),
  };
}

function isLasting(line: string): boolean {
  return !OF_THE_MOMENT.test(line);
}

function neutral(fact: string): string {
  return fact
    .replace('/usr/bin/srun:', 'srun:')
    .replace('program=./', 'program=')
    .replace(/77\d{4}/g, 'JOB')
    .replace(/[^=: ]*costep-shim-\w+:/, '')
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+/g, 'TIME');
}

/** `strays` are the ranks that ran on another node than the ledger held for them. */
function placementIn(folder: Folder, job?: string) {
  const journal = `.costep/${job}/srun/journal.jsonl`;
  const entries = folder.has(journal) ? folder.lines(journal).map((line) => JSON.parse(line)) : [];
  const planned = (claim: string) =>
    expandHosts(entries.find((entry) => entry.type === 'launched' && entry.claim === claim).hosts);
  const strays = entries
    .filter(({ type }) => type === 'witnessed')
    .flatMap(({ claim, ranks }) => ranks.filter(({ rank, host }) => planned(claim)[rank] !== host))
    .map(({ rank, host }) => `rank ${rank} was not planned on ${host}`);
  return { isPlaced: entries.some(({ type }) => type === 'begun'), strays };
}

/** The lines of `a` that are left once each line of `b` has cancelled one. */
export function without(a: string[], b: string[]): string[] {
  const left = new Map<string, number>();
  for (const line of b) left.set(line, (left.get(line) ?? 0) + 1);
  return a.filter((line) => left.set(line, (left.get(line) ?? 0) - 1).get(line) < 0).sort();
}
