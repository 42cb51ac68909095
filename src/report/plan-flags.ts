import { commandLine } from '../base/shell.ts';
import type { Launch } from '../launchers/launcher.ts';
import type { Step } from '../placement/step.ts';

/** One option of srun or mpirun, with its values, as a shell takes it. */
export interface ExplainedFlag {
  text: string;
  why: string;
}

/** The first pattern that matches a flag explains it. */
const SRUN_REASONS: [RegExp, string][] = [
  [/^--het-group=/, 'the component of the job that has its nodes'],
  [/^--distribution=arbitrary/, 'one rank on each line of the file in SLURM_HOSTFILE'],
  [/^--distribution=/, 'a second level cannot go with a hostfile'],
  [/^--(nodelist|nodes|ntasks-per-node)=/, 'the layout, in place of a hostfile'],
  [/^--ntasks=/, "its own ranks, not the job's task count"],
  [/^--cpus-per-task=/, "each rank's CPUs"],
  [/^--(exact|exclusive)$/, "or it would take all the job's CPUs on its nodes"],
  [/^--overlap$/, 'Slurm lets it run beside other steps, and does not count it'],
  [/^--overcommit$/, 'Slurm does not need a free CPU for each rank'],
  [/^--mem=0$/, "claims no memory; by default it would take all the job's"],
  [/^--mem(-per-cpu)?=/, "its own memory; by default it would take all the job's"],
  [/^--(threads-per-core|hint)=/, 'how it uses hardware threads'],
  [/^--cpu-bind=none/, "costep pins the ranks, to cores of the step's own"],
  [/^--gres=none/, "or it would take the job's GPUs"],
  [/^--gpus-per-task=/, "each rank's GPUs; by default it would take all the job's"],
  [/^--gpus=/, 'its GPUs in all'],
  [/^--gres=/, 'what it asks for on each node'],
  [/^--gpu-bind=/, "each rank sees all the step's GPUs on its node"],
  [/^--export=ALL/, 'the whole environment, even under sbatch --export=NONE'],
  [/^--export=/, 'the variables that the ranks get'],
  [/^--wait=0/, "or a site's WaitTime would kill ranks soon after the first ends"],
  [/^--kill-on-bad-exit=/, 'a failed rank ends the others'],
  [/^--job-name=/, 'its name in sacct'],
  [/^--time=/, 'its time limit, in minutes'],
  [/^--chdir=/, 'its folder'],
  [/^--(output|error|open-mode)=/, 'where its output goes'],
];

const MPIRUN_REASONS: [RegExp, string][] = [
  [/^-n /, "its own ranks, not the job's task count"],
  [/^(--hostfile|-f|-machinefile) /, 'the hosts above'],
  [/ rmaps seq|^--map-by seq/, 'one rank on each line of the hostfile'],
  [/^--map-by /, 'deals the ranks to the nodes in turn'],
  [/^--oversubscribe/, 'the hostfile decides, not the slots that mpirun counts'],
  [/^--?bind-to /, 'or every mpirun would pin its ranks to the same first cores'],
  [/_session_dir /, 'a session folder of its own; concurrent runs race for a common one'],
  [/ plm_slurm_args /, "the srun that starts mpirun's daemons must overlap other steps"],
  [/^(-launcher|-bootstrap) /, 'how mpirun starts its daemons'],
  [/^-x /, 'variables that the ranks need'],
];

/** How many words follow an option of mpirun that costep gives. Any other takes one. */
const MPIRUN_VALUES: Record<string, number> = { '--mca': 2, '--prtemca': 2, '--oversubscribe': 0 };

/** The options in a launch's srun or mpirun command: costep's own, and then those that the user hands on. */
export function explainFlags(
  { launcher, options }: Step,
  { commands: [argv = []] }: Launch,
): ExplainedFlag[] {
  if (launcher === 'local') return [];
  const isSrun = argv[0] === 'srun';
  const handedOn = options['launcher-arg'] ?? [];
  const reasons = isSrun ? SRUN_REASONS : MPIRUN_REASONS;
  const isHandedOn = (at: number) =>
    handedOn.length > 0 && handedOn.every((word, i) => argv[at + i] === word);
  const flags: ExplainedFlag[] = [];
  // costep's options end where the user's begin, or else the ranks' command.
  for (let at = 1; argv[at]?.startsWith('-') && !isHandedOn(at); ) {
    const values = isSrun ? 0 : (MPIRUN_VALUES[argv[at] ?? ''] ?? 1);
    const words = argv.slice(at, at + 1 + values);
    at += words.length;
    const [, why = ''] = reasons.find(([flag]) => flag.test(words.join(' '))) ?? [];
    const last = flags.at(-1);
    if (last?.why === why) last.text += ` ${commandLine(words)}`;
    else flags.push({ text: commandLine(words), why });
  }
  return handedOn.length > 0 ? [...flags, { text: commandLine(handedOn), why: 'yours, handed on' }] : flags;
}
