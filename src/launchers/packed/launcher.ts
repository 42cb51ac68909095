import { spawnSync } from 'node:child_process';
import { fstatSync } from 'node:fs';
import { isatty } from 'node:tty';
import type { Allocation } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import { groupBy } from '../../base/lists.ts';
import { OutputPattern } from '../../base/output-pattern.ts';
import { BASH } from '../../base/shell.ts';
import { listed, shown } from '../../base/words.ts';
import { isPacked, PACKED } from '../../placement/packed.ts';
import type { LauncherQuestion, Step } from '../../placement/step.ts';
import type { Launcher } from '../launcher.ts';
import { localLaunch } from '../local/command.ts';
import { srunLaunch } from '../srun/command.ts';

export const packed: Launcher = {
  names: [PACKED],
  choose(question) {
    const { options, allocation, lone, ordered = true } = question;
    const isLocal = allocation.kind === 'local';
    // Without Slurm a worker costs a step no accounting and no enforcement. A lone step keeps costep's terminal.
    const isWanted = isLocal ? (options.pack ?? !ordered) && !lone : options.pack;
    if (!isWanted || obstacleTo(question)) return undefined;
    return { launcher: PACKED, inWorker: true, ...(!isLocal && { sharedBecause: 'packed' }) };
  },
  check: refuseOwnContainer,
  checkAll: refuseSharedStepNumber,
  notes: unpackedNote,
  // A worker takes its orders from costep, so a plan shows the command that would run the step in the same place.
  describe: (spec) => (spec.allocation.kind === 'local' ? localLaunch(spec) : srunLaunch(spec)),
  open: async (context) => new (await import('./starter.ts')).PackedStarter(context),
};

/** Why a step needs a Slurm step of its own, if it does. */
function obstacleTo(question: Pick<LauncherQuestion, 'options' | 'ranks' | 'lone'>): string | undefined {
  const { options, ranks, lone } = question;
  const [handedOn] = options['launcher-arg'] ?? [];
  if (options.launcher === 'mpirun') return 'mpirun';
  if (ranks > 1) return 'several ranks';
  if (handedOn) return handedOn.replace(/=.*/s, '');
  if (options.torch) return '--torch';
  if (options.overlap) return '--overlap';
  if (options.gres?.others.length) return '--gres';
  if (hasOldBash()) return '--pack needs bash 4.4';
  return lone && hasInput() ? 'standard input' : undefined;
}

/** One line on the steps that asked to be packed and are not. */
function unpackedNote(steps: readonly Step[], { kind }: Allocation, lone: boolean): string[] {
  const left = kind === 'local' ? [] : steps.filter((step) => step.options.pack && !isPacked(step));
  if (left.length === 0) return [];
  const byObstacle = groupBy(left, ({ options, shape }) => obstacleTo({ options, ranks: shape.ranks, lone }));
  const groups = [...byObstacle].map(([obstacle, alike]) => {
    const names = alike.map(({ name }) => name);
    return `${listed(names, 3)} (${obstacle})`;
  });
  const verb = left.length === 1 ? 'runs as a Slurm step' : 'run as Slurm steps';
  return [`${groups.join('; ')} cannot be packed, and ${verb}`];
}

/** srun reads these variables, so the step would run outside its container in silence. */
function refuseOwnContainer({ options }: Step, { kind }: Allocation): void {
  const [name] = options.env?.find(([one]) => /^(PYXIS_|SLURM_CONTAINER)/.test(one)) ?? [];
  if (name && kind !== 'local')
    throw new Refusal(
      `--env ${name} cannot take effect for one packed step, only for a whole worker. Export it in the job script, or drop --pack.`,
    );
}

/** Packed steps share their worker's number, so a file that only that number tells apart would be written by many. */
function refuseSharedStepNumber(steps: readonly Step[]): void {
  const owners = new Map<string, Step>();
  // Without Slurm no step is a shared one, and each has a number of its own.
  for (const step of steps.filter((one) => isPacked(one) && one.sharedBecause)) {
    const { output, error, chdir } = step.options;
    for (const pattern of [output, error]) {
      if (!pattern || !OutputPattern.written(pattern).has('s')) continue;
      const key = JSON.stringify([pattern, chdir, OutputPattern.written(pattern).has('x') && step.name]);
      const other = owners.get(key) ?? step;
      owners.set(key, step);
      if (other === step) continue;
      throw new Refusal(
        `${other.name} and ${step.name} would write the same file ${shown(pattern)}: packed steps share their worker's step number. Put %x in the name, or drop --pack.`,
      );
    }
  }
}

let isBashOld: boolean | undefined;

/** A worker checks its own node's too. */
function hasOldBash(): boolean {
  isBashOld ??= /version ([0-3]\.|4\.[0-3]\.)/.test(
    String(spawnSync(BASH, ['--version'], { env: {} }).stdout),
  );
  return isBashOld;
}

/** A batch script's input is /dev/null. */
function hasInput(): boolean {
  return isatty(0) || !fstatSync(0).isCharacterDevice();
}
