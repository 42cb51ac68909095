import { GPU_VARIABLES, NO_INTEL_GPU } from '../allocation/allocation.ts';
import { present } from '../base/lists.ts';
import type { OutputPattern } from '../base/output-pattern.ts';
import { bashCommand, quote } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import { usesGpus } from '../placement/shape.ts';
import { piece } from '../shell/scripts.ts';
import type { RankBinding } from './bindings.ts';
import { usesGpuParts } from './gpu-parts.ts';
import type { Launch, LaunchSpec, OutputFiles } from './launcher.ts';
import { cutShortCodes, isUnderShell } from './shell-line.ts';
import { commandOf, execWithUsersOptions } from './step-command.ts';
import { torchSetUp } from './torch.ts';

/**
 * A few lines of bash run in front of each rank. They need neither Node.js on the node nor a shared file
 * system. Each piece is there only when the step needs it, and all variables are local to one function.
 */
export interface Wrapping {
  /** Words of bash that give the rank and the local rank. */
  rank: [global: string, local: string];
  /** For the ranks, where it differs from what the launcher must see. */
  env: Environment;
  /** Run before the rank takes its GPUs and cores. */
  prelude?: string;
  /** A word of bash that gives the rank's place in `placement.hosts`, where that is not its rank. */
  slot?: string;
  /** One a rank, or one alone when every rank has a command of its own. */
  bindings?: RankBinding[];
  /** The files that the ranks open themselves. */
  outputs: OutputFiles;
  reports: Launch['reports'];
  /** The descriptor on which to report (default: 2). */
  reportTo?: 3;
  /**
   * Stay as the program's parent: to report its CPU time and exit code, or its CPU time on descriptor 3, or to pass signals
   * on to it and report what it leaves running.
   */
  keep?: 'reporting' | 'timing' | 'forwarding';
  /** In place of the step's own. */
  command?: string[];
  /** The launcher takes such a word for its own wherever it stands. A lone ":" is always one. */
  isLauncherWord?: (word: string) => boolean;
}

const LOCALS = 'p i all list name found binding host cpus devices claim visible variables smt slot each';

/** The command that starts one rank. */
export function wrap(spec: LaunchSpec, wrapping: Wrapping): string[] {
  const command = wrapping.command ?? commandOf(spec);
  const { bindings = [], reports, outputs, isLauncherWord } = wrapping;
  const torch = spec.step.options.torch ? torchSetUp(spec, bindings.length) : undefined;
  const words = [
    ...bindings.map(({ gpus, ownGpu, cores }) => `${gpus.join(',') || '-'}:${ownGpu}:${cores}`),
    ...(torch?.words ?? []),
  ];
  const isMasked = command.some((word) => word === ':' || isLauncherWord?.(word));
  const lines = [
    ...exporting({ ...wrapping, env: { ...wrapping.env, ...torch?.env } }),
    ...(spec.shim ? [`PATH=${quote(spec.shim.folder)}:$PATH`] : []),
    ...(words.length > 1 ? [`slot=${wrapping.slot ?? '$COSTEP_RANK'}`] : []),
    ...findingGpus(spec, wrapping),
    ...binding(spec, wrapping),
    ...reporting(spec, wrapping),
    ...opening(outputs),
    ...(torch?.lines ?? []),
  ];
  const isTrivial = words.length === 0 && !torch && reports === 'none' && !outputs.out && !outputs.err;
  const script = [
    isTrivial ? lines.join('; ') : `_costep() { local ${LOCALS}; ${lines.join('; ')}; }; _costep "$@"`,
    ...(words.length > 0 ? [`shift ${words.length}`] : []),
    execWithUsersOptions(spec.env, isMasked ? '"${@#+}"' : '"$@"'),
  ].join('; ');
  return bashCommand(kept(script, spec, wrapping), 'costep').concat(
    words,
    isMasked ? command.map((word) => `+${word}`) : command,
  );
}

function exporting({ rank, env, prelude }: Wrapping): string[] {
  const removed: string[] = [];
  let exported = `export COSTEP_RANK=${rank[0]} COSTEP_LOCAL_RANK=${rank[1]}`;
  for (const name in env) {
    const value = env[name];
    if (value === undefined) removed.push(name);
    else exported += ` ${name}=${quote(value)}`;
  }
  return present([exported, removed.length > 0 && `unset ${removed.join(' ')}`, prelude]);
}

/** On a workstation costep has chosen the variable itself. A plan's plainest line stays as short as it can. */
function findingGpus({ step, allocation }: LaunchSpec, { bindings, reports }: Wrapping): string[] {
  if (!usesGpus(step.shape) || allocation.kind === 'local' || (!bindings && reports === 'none')) return [];
  return [piece('find_devices'), piece('keep_one_amd_variable')];
}

function binding({ step, placement, nodeSet }: LaunchSpec, { bindings }: Wrapping): string[] {
  if (!bindings) return [];
  const lines = [piece(bindings.length === 1 ? 'own_binding' : 'binding_by_slot')];
  if (bindings.some(({ gpus }) => gpus[0]?.startsWith('d'))) lines.push(piece('devices_to_positions'));
  if (bindings.some(({ gpus }) => gpus.length > 0))
    lines.push(`variables='${GPU_VARIABLES.join(' ')}'`, piece('take_gpus'));
  if (usesGpus(step.shape)) lines.push('export COSTEP_GPU=${binding[1]}');
  const smt = placement.shares.some(({ host }) => nodeSet.node(host)?.smt);
  if (bindings.some(({ cores }) => cores)) lines.push(`smt=${smt ? 1 : ''}`, piece('take_cores'));
  return lines;
}

/** A word of bash: the list that limits a rank's GPUs, or "?". */
export const VISIBLE = GPU_VARIABLES.reduceRight((inner, name) => `\${${name}-${inner}}`, '?');

function reporting({ watched }: LaunchSpec, { reports, reportTo, outputs }: Wrapping): string[] {
  const needsHost = reports === 'witness' || outputs.out || outputs.err;
  const report =
    reports === 'witness' ? `visible=${VISIBLE}; ${piece('report_witness')}` : piece('report_start');
  return present([
    needsHost && piece('find_host'),
    reports !== 'none' && `claim=${watched?.claim}; ${report} >&${reportTo ?? 2}`,
    reportTo && `exec ${reportTo}>&-`,
  ]);
}

function opening({ out, err, append }: OutputFiles): string[] {
  // A file that several ranks share is emptied beforehand by costep, since none of them knows that it is first.
  const open = (file: OutputPattern, descriptor: 1 | 2) => {
    const redirect = append || !file.has('t') ? '>>' : '>';
    return `name=${file.inShell}; ${piece('make_folder')}; exec ${descriptor}${redirect}"$name"`;
  };
  return present([out && open(out, 1), err && (err === out ? 'exec 2>&1' : open(err, 2))]);
}

function kept(script: string, spec: LaunchSpec, { keep, rank }: Wrapping): string {
  if (!keep) return script;
  const claim = `_costep_claim=${spec.watched?.claim}`;
  const program = `${piece('restore_stderr')}; ${script}`;
  if (keep === 'timing')
    return [claim, piece('become_parent'), `(${program})`, piece('report_cpu')].join('; ');
  if (keep === 'reporting')
    return [
      `${claim} _costep_rank=${rank[0]} _costep_cut=,${cutShortCodes(spec).join(',')},`,
      piece('become_parent'),
      `(${program})`,
      piece('report_exit'),
    ].join('; ');
  return [
    // A line's shell waits for its programs, so they need the signal too. Any other program decides that itself.
    `${claim} _costep_group=${isUnderShell(spec) ? '-' : ''}`,
    piece('forward_signals'),
    `(export SLURM_TASK_PID=$BASHPID; ${program}) & ${piece('wait_for_group')}`,
  ].join('; ');
}

/** What ranks report when costep watches them. */
export function reportsFor({ watched }: LaunchSpec): Launch['reports'] {
  if (!watched) return 'none';
  return watched.witness ? 'witness' : 'start';
}

/** For a step with no GPU. Without device cgroups a rank would otherwise see every GPU of the node. */
export function hidingGpus(spec: LaunchSpec): Environment {
  const { step, nodeSet, env, allocation, lone } = spec;
  const isLocal = allocation.kind === 'local';
  const inherited = GPU_VARIABLES.filter((name) => env[name] !== undefined);
  const hasGpus = nodeSet.gpus > 0 || isLocal || inherited.some((name) => env[name]);
  const keepsTheShells = isLocal && lone && step.defaulted.gpus;
  if (usesGpus(step.shape) || step.shape.hold === 'none' || !hasGpus || keepsTheShells || usesGpuParts(spec))
    return {};
  // Where no variable is set, as under salloc, the vendor is not known. A workstation's Intel GPU is its screen's.
  const guessed = ['ROCR_VISIBLE_DEVICES', ...(isLocal ? [] : ['ZE_AFFINITY_MASK'])];
  const chosen = new Set(step.options.env?.map(([name]) => name));
  return Object.fromEntries(
    ['CUDA_VISIBLE_DEVICES', ...(inherited.length > 0 ? inherited : guessed)]
      .filter((name) => !chosen.has(name))
      .map((name) => [name, name === 'ZE_AFFINITY_MASK' ? NO_INTEL_GPU : '']),
  );
}
