import { Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { shown } from '../base/words.ts';

export interface SbatchOption {
  /** Its long name, where costep knows the option. Otherwise the name or the letter that was typed. */
  name: string;
  value?: string;
  /** As typed, except that `-vN1` is taken apart. */
  words: string[];
}

const BY_LETTER: Record<string, string> = {
  a: 'array',
  B: 'extra-node-info',
  c: 'cpus-per-task',
  C: 'constraint',
  D: 'chdir',
  e: 'error',
  G: 'gpus',
  h: 'help',
  H: 'hold',
  k: 'no-kill',
  M: 'clusters',
  n: 'ntasks',
  N: 'nodes',
  o: 'output',
  O: 'overcommit',
  p: 'partition',
  Q: 'quiet',
  s: 'oversubscribe',
  t: 'time',
  v: 'verbose',
  V: 'version',
  w: 'nodelist',
  W: 'wait',
  x: 'exclude',
};

/** These never take the next word as their value. */
const FLAGS =
  `consolidate-segments contiguous exclusive get-user-env help hold ignore-pbs nice no-kill no-requeue
  oom-kill-step overcommit oversubscribe parsable propagate quiet reboot requeue resv-ports spread-job spread-segments
  stepmgr test-only usage use-min-nodes verbose version wait x11`.split(/\s+/);

/** The other names that costep reads. sbatch takes any start of a name that is not ambiguous. */
const WITH_VALUE =
  `array chdir clusters constraint cores-per-socket cpus-per-gpu cpus-per-task error exclude export extra-node-info gpus
  gpus-per-node gpus-per-socket gpus-per-task gres mem mem-per-cpu mem-per-gpu mincpus nodelist nodes ntasks
  ntasks-per-gpu ntasks-per-node ntasks-per-socket output partition signal time tres-per-task wrap`.split(
    /\s+/,
  );

/** Those of them that sbatch also takes from a variable of the same name. It has none for nodes, tasks or -c. */
const FROM_VARIABLE =
  `clusters constraint cpus-per-gpu error exclusive export gpus gpus-per-node gpus-per-socket gpus-per-task gres
  mem-per-cpu mem-per-gpu no-requeue output partition signal tres-per-task wait`.split(/\s+/);
const OTHER_VARIABLES: Record<string, string> = {
  array: 'SBATCH_ARRAY_INX',
  clusters: 'SLURM_CLUSTERS',
  mem: 'SBATCH_MEM_PER_NODE',
  time: 'SBATCH_TIMELIMIT',
};

/** The value that sbatch will use for an option. A flag gives ''. */
export type SbatchValues = (name: string) => string | undefined;

/** Cuts sbatch's words into options. `ownFlags` are further options with no value. sbatch judges the names and values. */
export function readSbatchOptions(words: readonly string[], ownFlags: string[] = []): SbatchOption[] {
  const rest = words.toReversed();
  const options: SbatchOption[] = [];
  for (let word = rest.pop(); word !== undefined; word = rest.pop()) {
    if (!/^-./s.test(word)) throw strayWord(word);
    const read = word.startsWith('--') ? [readLong(word)] : readLetters(word);
    const last = read.at(-1) as SbatchOption;
    options.push(...read);
    if (last.value !== undefined || [...FLAGS, ...ownFlags].includes(last.name)) continue;
    last.value = takeValue(word, last, rest);
    if (last.value !== undefined) last.words.push(last.value);
  }
  return options;
}

/** The last of an option counts, and else its variable. */
export function sbatchValues(options: SbatchOption[], env: Environment): SbatchValues {
  return (name) => {
    const option = options.findLast((one) => one.name === name);
    if (option) return option.value ?? '';
    const variable = `SBATCH_${name.toUpperCase().replaceAll('-', '_')}`;
    return (FROM_VARIABLE.includes(name) ? env[variable] : undefined) ?? env[OTHER_VARIABLES[name] ?? ''];
  };
}

/** An option of a site's plugin may be a flag, so the next option is never taken for its value. */
function takeValue(word: string, { name }: SbatchOption, rest: string[]): string | undefined {
  if (/^(?!-\D)/.test(rest.at(-1) ?? '--')) return rest.pop();
  // sbatch would take the script's path for the value.
  if (!word.startsWith('--') || WITH_VALUE.includes(name)) throw new Refusal(`${word} needs a value.`);
  return undefined;
}

function readLong(word: string): SbatchOption {
  const [, typed = '', value] = /^--([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
  const [only, another] = [...FLAGS, ...WITH_VALUE].filter((name) => name.startsWith(typed));
  return { name: only && !another ? only : typed, value, words: [word] };
}

function readLetters(word: string): SbatchOption[] {
  const options: SbatchOption[] = [];
  for (let at = 1; at < word.length; at++) {
    const name = BY_LETTER[word.charAt(at)] ?? word.charAt(at);
    const takesRest = !FLAGS.includes(name) || name === 'no-kill';
    const value = (takesRest && word.slice(at + 1)) || undefined;
    options.push({ name, value, words: [`-${word.charAt(at)}${value ?? ''}`] });
    if (takesRest) break;
  }
  return options;
}

function strayWord(word: string): Refusal {
  return new Refusal(
    word === ':'
      ? 'Slurm has no arrays of heterogeneous jobs. Write a batch script with costep run --resume, and submit it several times.'
      : `${shown(word)} is no option of sbatch. costep writes the script itself: put the arguments of costep run after --.`,
  );
}
