import { GPU_VARIABLES } from '../allocation/allocation.ts';
import { bashCommand, quote } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import { usesGpus } from '../placement/shape.ts';
import type { RankBinding } from './bindings.ts';
import { type LaunchSpec, oneLine } from './launcher.ts';
import { type OutputFile, type Outputs, pathInShell } from './outputs.ts';

/**
 * A few lines of bash run in front of each rank. They need neither Node.js on the node nor a shared file
 * system. Each piece is there only when the step needs it, and all variables are local to one function.
 */
export interface Wrapping {
  /** Words of bash that give the rank and the local rank. */
  rank: [global: string, local: string];
  /** For the ranks, where it differs from what the launcher must see. */
  env: Environment;
  /** Run before the rank takes its seat. */
  prelude?: string;
  /** One a rank, or one alone when every rank has a command of its own. */
  seats?: RankBinding[];
  /** The files that the ranks open themselves. */
  outputs: Outputs;
  /** The descriptor on which to report. */
  witnessTo?: 2 | 3;
  /** Stay as the program's parent: to report how it ended, or only to give that as an exit code. */
  keep?: 'reporting' | 'plain';
}

/** Starts each report of a rank, followed by the claim's id. No text has this byte. */
export const MARK = '\x1ecostep:';

/**
 * Which GPU device files this process may open. Under device cgroups only these tell GPUs apart.
 * Grouping them by the length of their names puts 10 after 9.
 */
export const FIND_DEVICES = oneLine(`
  all=(); for p in /dev/nvidia[0-9]*; do [[ $p != */nvidia*[!0-9]* && -r $p ]] && all[\${#p}]+=,\${p#/dev/nvidia}; done;
  printf -v devices %s "\${all[@]}"`);

const FIND_HOST = 'host=$SLURMD_NODENAME; [[ $host ]] || read -r host </proc/sys/kernel/hostname';
/** The file is read in one go: `read` would have the kernel write it anew for each line. The line is near its end. */
const FIND_CPUS = oneLine(`
  mapfile -t all </proc/self/status;
  for ((i = \${#all[@]}; i--; )); do [[ \${all[i]} == Cpus_allowed_list:* ]] && cpus=\${all[i]#*:?} && break; done`);

const DEVICES_TO_POSITIONS = oneLine(`
  ${FIND_DEVICES}; all=(\${devices//,/ }); list=;
  for p in \${seat[0]//,/ }; do for i in "\${!all[@]}"; do [[ d\${all[i]} == "$p" ]] && p=$i; done; list+=,$p; done;
  seat[0]=$list`);

const TAKE_GPUS = oneLine(`
  found=; for name in ${GPU_VARIABLES.join(' ')}; do [[ \${!name} ]] || continue;
    list=\${!name}; all=(\${list//,/ }); list=; found=1;
    for p in \${seat[0]//,/ }; do
      [[ $p != d* && \${all[p]} ]] || { echo "costep: rank $COSTEP_RANK has no GPU $p in $name=\${!name}" >&2; exit 1; };
      list+=,\${all[p]};
    done; export "$name=\${list#,}";
  done; [[ $found ]] || export CUDA_VISIBLE_DEVICES=\${seat[0]#,}`);

/**
 * Where the step may use more cores than the job has, Slurm confines nothing and the cores are not known to be ours.
 * Nor are they where the kernel's cores lack the threads that Slurm counts, as in some virtual machines.
 */
const takeCores = (smt: boolean) =>
  oneLine(`
    list=\${seat[2]#=}; if [[ $list == */* ]]; then ${FIND_CPUS}; all=();
      for p in \${cpus//,/ }; do for ((i = \${p%-*}; i <= \${p#*-}; i++)); do name=$i;
        ${smt ? 'read -r name </sys/devices/system/cpu/cpu$i/topology/thread_siblings_list; [[ $name == *[,-]* ]] || list=0/0;' : ''} all[\${name%%[,-]*}]+=,$i;
      done; done; all=("\${all[@]}"); found=\${list%/*}; name=\${list#*/}; list=;
      for p in \${name//,/ }; do ((\${#all[@]} <= found && p < \${#all[@]})) || { list=; break; }; list+=\${all[p]}; done;
    fi; [[ $list ]] && PATH=/usr/bin:/bin:$PATH taskset -cp "\${list#,}" $BASHPID >/dev/null 2>&1`);

const PASSED_SIGNALS = 'INT TERM HUP USR1 USR2';

/** The command that starts one rank. */
export function wrap(spec: LaunchSpec, wrapping: Wrapping): string[] {
  const { command } = spec.step;
  const seats =
    wrapping.seats?.map(({ gpus, ownGpu, cores }) => `${gpus.join(',') || '-'}:${ownGpu}:${cores}`) ?? [];
  // A lone ":" starts another program to srun and mpirun, and Open MPI takes "-mca" wherever it stands.
  const isMasked = command.some(
    (word) => word === ':' || (spec.step.launcher.startsWith('openmpi') && word.startsWith('-')),
  );
  const lines = setUp(spec, wrapping).join('; ');
  const isTrivial = !wrapping.seats && !wrapping.witnessTo && !wrapping.outputs.out && !wrapping.outputs.err;
  const script = [
    isTrivial
      ? lines
      : `_costep() { local p i all list name found seat host cpus devices; ${lines}; }; _costep "$@"`,
    ...(seats.length > 0 ? [`shift ${seats.length}`] : []),
    `exec -- "${isMasked ? '${@#+}' : '$@'}"`,
  ].join('; ');
  return bashCommand(
    kept(script, spec, wrapping),
    'costep',
    ...seats,
    ...(isMasked ? command.map((word) => `+${word}`) : command),
  );
}

function setUp(spec: LaunchSpec, { rank, env, prelude, seats, outputs, witnessTo }: Wrapping): string[] {
  const { step, watched, nodeSet } = spec;
  const removed: string[] = [];
  let exported = `export COSTEP_RANK=${rank[0]} COSTEP_LOCAL_RANK=${rank[1]}`;
  for (const name in env) {
    const value = env[name];
    if (value === undefined) removed.push(name);
    else exported += ` ${name}=${quote(value)}`;
  }
  const lines = [exported];
  if (removed.length > 0) lines.push(`unset ${removed.join(' ')}`);
  if (prelude) lines.push(prelude);
  if (seats) {
    lines.push(seats.length === 1 ? 'p=$1' : 'i=$((COSTEP_RANK + 1)); p=${!i}', 'seat=(${p//:/ })');
    if (seats.some(({ gpus }) => gpus[0]?.startsWith('d'))) lines.push(DEVICES_TO_POSITIONS);
    if (seats.some(({ gpus }) => gpus.length > 0)) lines.push(TAKE_GPUS);
    if (usesGpus(step.shape)) lines.push('export COSTEP_GPU=${seat[1]}');
    if (seats.some(({ cores }) => cores))
      lines.push(takeCores(spec.placement.shares.some(({ host }) => nodeSet.node(host)?.smt)));
  }
  if (witnessTo || outputs.out || outputs.err) lines.push(FIND_HOST);
  if (witnessTo) {
    const visible = GPU_VARIABLES.reduceRight((inner, name) => `\${${name}-${inner}}`, '?');
    const fields = `$COSTEP_RANK|$host|$$|$SLURM_STEP_ID|\${EPOCHREALTIME:-$(date +%s.%N)}|$cpus|$list|${visible}|$devices|$COSTEP_GPU`;
    lines.push(
      FIND_CPUS,
      FIND_DEVICES,
      'list=; { read -r list </sys/devices/system/cpu/online; } 2>/dev/null',
    );
    lines.push(
      `${report(watched?.claim, `up|${fields}`)} >&${witnessTo}`,
      ...(witnessTo === 3 ? ['exec 3>&-'] : []),
    );
  }
  if (outputs.out) lines.push(open(outputs.out, 1, outputs.append));
  if (outputs.err)
    lines.push(outputs.err === outputs.out ? 'exec 2>&1' : open(outputs.err, 2, outputs.append));
  return lines;
}

/** A file that several ranks share is emptied beforehand by costep, since none of them knows that it is first. */
function open(file: OutputFile, descriptor: 1 | 2, append: boolean): string {
  const redirect = append || !/%\d*t/.test(file.pattern) ? '>>' : '>';
  return `name=${pathInShell(file)}; [[ -d \${name%/*}/ ]] || mkdir -p "\${name%/*}"; exec ${descriptor}${redirect}"$name"`;
}

function report(claim: string | undefined, fields: string): string {
  return `printf '\\036${MARK.slice(1)}${claim}|%s\\n' "${fields}"`;
}

/**
 * As a parent, bash outlives the signals meant for the program, and turns a death by any signal into
 * 128+n, where Node.js would take a real-time signal for success. Its own remarks are silenced.
 */
function kept(script: string, { watched }: LaunchSpec, { keep, rank }: Wrapping): string {
  if (!keep) return script;
  return [
    `trap : ${PASSED_SIGNALS}`,
    'exec {_costep_err}>&2 2>/dev/null',
    `(exec 2>&$_costep_err {_costep_err}>&-; ${script})`,
    ...(keep === 'reporting'
      ? [
          '_costep=$?',
          `${report(watched?.claim, `exit|${rank[0]}|$_costep`)} >&$_costep_err`,
          'exit $_costep',
        ]
      : ['exit $?']),
  ].join('; ');
}

/** For a step with no GPU. Without device cgroups a rank would otherwise see every GPU of the node. */
export function hidingGpus({ step, nodeSet, env }: LaunchSpec): Environment {
  const hasGpus = nodeSet.gpus > 0 || step.launcher === 'local' || GPU_VARIABLES.some((name) => env[name]);
  if (usesGpus(step.shape) || step.shape.hold === 'none' || !hasGpus) return {};
  const chosen = new Set(step.options.env?.map(([name]) => name));
  return Object.fromEntries(
    GPU_VARIABLES.filter((name, index) => !chosen.has(name) && (index === 0 || env[name])).map((name) => [
      name,
      '',
    ]),
  );
}
