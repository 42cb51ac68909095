import { at, Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { addTo } from '../base/lists.ts';
import { number, printable } from '../base/words.ts';
import { type Combination, combinations, type Grid, gridOf, sizeOf, valuesOf } from './combinations.ts';
import { linkSteps, type Unlinked } from './dependencies.ts';
import { defaultName, makeNamesDistinct, namesOf } from './names.ts';
import { STEP_OPTIONS, type StepOptions } from './options.ts';
import type { Problems } from './problems.ts';
import { layered, type RawOption, settle } from './raw-options.ts';
import { fillText } from './shell-text.ts';
import { fillCommand, fillOptions } from './sweep.ts';
import { checkGrid } from './sweep-checks.ts';
import type { StepRequest } from './template.ts';
import type { WrittenStep } from './written-step.ts';

/** A written step with all its options, and what it is swept over. */
interface Expansion {
  written: WrittenStep;
  options: RawOption[];
  grid: Grid;
}

/**
 * Turns what was written into steps: sweeps expanded, options read, names made distinct, `after` linked.
 * A step's own options beat the `flags` given for a whole file, those the file's defaults, and those the settings.
 */
export function expandSteps(
  writtenSteps: WrittenStep[],
  settings: RawOption[],
  flags: RawOption[],
  problems: Problems,
): StepRequest[] {
  const steps: Unlinked[] = [];
  for (const written of writtenSteps) {
    const options = layered(STEP_OPTIONS, settings, written.defaults ?? [], flags, written.options);
    const grid = problems.collect(() => gridOf(written, options)) ?? { sweeps: [] };
    if (steps.length + sizeOf(grid) > LIMITS.steps) {
      throw new Refusal(
        `${written.place}: this makes more than the limit of ${number(LIMITS.steps)} steps. Split the run.`,
      );
    }
    checkGrid(grid, written, options, problems);
    // A cell that is missing would be reported again by the option that needs it.
    if (grid.table) problems.refuseIfAny();
    for (const combination of combinations(grid)) {
      steps.push(oneStep({ written, options, grid }, combination, steps.length, problems));
      if (problems.plenty) break;
    }
  }
  makeNamesDistinct(steps, problems);
  const byName = new Map<string, number[]>();
  for (const { request, family } of steps) {
    for (const name of new Set([request.name, family])) addTo(byName, name, request.index);
  }
  linkSteps(steps, byName, problems);
  problems.refuseIfAny();
  return steps.map(({ request }) => request);
}

function oneStep(
  { written, options: layeredOptions, grid }: Expansion,
  combination: Combination,
  index: number,
  problems: Problems,
): Unlinked {
  const { swept, row } = combination;
  const rawOptions = problems.collect(() => fillOptions(layeredOptions, swept, row?.place)) ?? [];
  const options =
    problems.collect(() => settle(STEP_OPTIONS, rawOptions)) ?? settleSound(rawOptions, problems);
  if (options.torch && !layeredOptions.some(({ name }) => name === 'gpu-visibility'))
    options['gpu-visibility'] = 'step';
  const command =
    problems.collect(() => at(row?.place ?? written.place, () => fillCommand(written.command, swept))) ?? [];
  const conflict = conflictIn(options);
  if (conflict) problems.add(written.place, conflict);
  if (command.some((word) => word.includes('\0')))
    problems.add(row?.place ?? written.place, 'the command holds a NUL character. Remove it.');

  const chosen = layeredOptions.findLast((raw) => raw.name === 'job-name');
  const family = chosen?.text ?? defaultName(written);
  const { name, fullName } = namesOf(family, Boolean(chosen), grid, combination);
  const inFile = written.defaults ? [...written.defaults, ...written.options] : [];
  return {
    request: {
      index,
      name,
      written: family.replace(/[-_. ]*\{[^{}]*\}/g, '') || defaultName(written),
      named: Boolean(chosen),
      knownAs: row && (chosen?.text ?? ''),
      command,
      options,
      after: [],
      values: valuesOf(grid, combination),
    },
    family,
    fullName,
    isNamedInFile: inFile.some((raw) => raw === chosen),
    written,
    place: chosen?.place ?? written.place,
    needs: written.after.map((need) => ({ ...need, text: printable(fillText(need.text, swept)) })),
  };
}

/** Notes every option that is wrong, and reads the rest. */
function settleSound(rawOptions: RawOption[], problems: Problems): StepOptions {
  return settle(
    STEP_OPTIONS,
    rawOptions.filter((raw) => problems.collect(() => settle(STEP_OPTIONS, [raw]))),
  );
}

function conflictIn(options: StepOptions): string | undefined {
  const memory = (['mem', 'mem-per-cpu', 'mem-per-gpu'] as const).filter(
    (name) => options[name] !== undefined,
  );
  if (memory.length > 1) return `--${memory[0]} and --${memory[1]} exclude each other. Keep one.`;
  if (options['cpus-per-gpu'] && options['cpus-per-task'])
    return '--cpus-per-gpu and -c exclude each other. Keep one.';
  if (options['gpu-mem'] === 0) return '--gpu-mem must be more than 0. Give what one rank needs, such as 8G.';
  if (options['gpu-mem'] && options.overlap)
    return '--gpu-mem is a claim, and --overlap claims nothing. Keep one.';
  return undefined;
}
