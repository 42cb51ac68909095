import { at, Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { number, printable } from '../base/words.ts';
import { type Expansion, expansionOf, type RunContext } from './expansion.ts';
import { fillOptions } from './filling/options.ts';
import { fillText } from './filling/placeholders.ts';
import { linkSteps, type Unlinked } from './linking.ts';
import { globOf } from './name-globs.ts';
import { defaultName, makeNamesDistinct, namesOf, nameWrittenSteps } from './names.ts';
import { type RawOption, settle } from './options/raw.ts';
import { STEP_OPTIONS, type StepOptions } from './options/table.ts';
import type { Problems } from './problems.ts';
import { ResultNames } from './result-names.ts';
import type { StepRequest } from './step-request.ts';
import { linkSupport } from './support.ts';
import { type Combination, combinations, namesIn, sizeOf, valuesOf } from './sweeps/combinations.ts';
import { FileSweeps } from './sweeps/file-sweeps.ts';
import { checkCopies, copiesOf } from './templates/step-templates.ts';
import type { WrittenStep } from './written-step.ts';

/** Turns what was written into steps: sweeps expanded, options read, names made distinct, `after` linked. */
export function expandSteps(
  writtenSteps: WrittenStep[],
  context: RunContext,
  problems: Problems,
): StepRequest[] {
  const steps: Unlinked[] = [];
  const fileSweeps = new FileSweeps(writtenSteps[0]?.defaults ? context.flags : []);
  const resultNames = new ResultNames();
  for (const written of writtenSteps) {
    const expansion = expansionOf(written, context, fileSweeps, problems);
    const { grid, options } = expansion;
    if (steps.length + sizeOf(grid) > LIMITS.steps) {
      throw new Refusal(
        `${written.place}: this makes more than the limit of ${number(LIMITS.steps)} steps. Split the run.`,
      );
    }
    // A cell that is missing would be reported again by the option that needs it.
    if (grid.table) problems.refuseIfAny();
    resultNames.add(options, namesIn(grid));
    for (const combination of combinations(grid)) {
      steps.push(oneStep(expansion, combination, steps.length, context, problems));
      if (problems.plenty) break;
    }
  }
  makeNamesDistinct(steps, problems);
  nameWrittenSteps(steps);
  linkSteps(steps, fileSweeps, problems);
  linkSupport(steps, !writtenSteps[0]?.defaults, problems);
  resultNames.check(problems);
  const requests = steps.map(({ request }) => request);
  checkCopies(requests, problems);
  problems.refuseIfAny();
  for (const warning of [fileSweeps.warning(), ...idleOptions(requests, context)])
    if (warning) problems.warn(warning);
  return requests;
}

function oneStep(
  expansion: Expansion,
  combination: Combination,
  index: number,
  { templateFiles }: RunContext,
  problems: Problems,
): Unlinked {
  const { written, grid, templates, fillCommand } = expansion;
  const { swept, row } = combination;
  const place = row?.place ?? written.place;
  const unfilled = (row && expansion.optionsOfRow?.(row)) ?? expansion.options;
  const options = readOptions(
    problems.collect(() => fillOptions(unfilled, grid, combination)) ?? [],
    problems,
  );
  const conflict = conflictIn(options);
  if (conflict) problems.add(written.place, conflict);
  const warn = (name: string, message: string) =>
    problems.warn(`${place}: ${message}`, `${written.place} ${name}`);
  const command = problems.collect(() => at(place, () => fillCommand(swept, warn))) ?? [];
  if (command.some((word) => word.includes('\0')))
    problems.add(place, 'the command holds a NUL character. Remove it.');

  const chosen = unfilled.findLast((raw) => raw.name === 'job-name');
  const family = chosen?.text ?? defaultName(written);
  const { name, fullName } = namesOf(family, Boolean(chosen), grid, combination);
  const request: StepRequest = {
    index,
    name,
    written: undefined,
    named: Boolean(chosen),
    knownAs: row && (chosen?.text ?? ''),
    command,
    options,
    after: [],
    values: valuesOf(grid, combination),
  };
  // With options that could not be read, the step's folder is not known.
  if (options.template) {
    const copies = () => copiesOf(templates, options.chdir, grid, combination, templateFiles, problems);
    Object.assign(request, problems.collect(copies));
  }
  return {
    request,
    family: fillText(family, grid.set),
    chosenName: chosen?.text,
    fullName,
    isNamedInFile: Boolean(
      chosen && written.defaults && [...written.defaults, ...written.options].includes(chosen),
    ),
    written,
    place: chosen?.place ?? written.place,
    needs: written.after.map((need) => ({
      ...need,
      text: printable(fillText(need.text, swept)),
      glob: globOf(need.text, swept),
    })),
  };
}

/** Notes every option that is wrong, and reads the rest. */
function readOptions(rawOptions: RawOption[], problems: Problems): StepOptions {
  const isSound = (raw: RawOption) => problems.collect(() => settle(STEP_OPTIONS, [raw]));
  const options =
    problems.collect(() => settle(STEP_OPTIONS, rawOptions)) ??
    settle(STEP_OPTIONS, rawOptions.filter(isSound));
  if (options.torch && !rawOptions.some(({ name }) => name === 'gpu-visibility'))
    options['gpu-visibility'] = 'step';
  return options;
}

/** Options that need another to have any effect. A setting applies to every run, so it may well have none in this one. */
function idleOptions(steps: StepRequest[], { settings }: RunContext): string[] {
  const isIdle = (name: 'mkdir' | 'retry-growth', needed: 'chdir' | 'retries') =>
    !settings.some((raw) => raw.name === name) &&
    steps.some(({ options }) => options[name]) &&
    !steps.some(({ options }) => options[name] && options[needed]);
  return [
    ...(isIdle('mkdir', 'chdir') ? ['--mkdir has no folder to make. Name one with -D.'] : []),
    ...(isIdle('retry-growth', 'retries')
      ? ['--retry-growth has no effect without retries. Add --retries 2.']
      : []),
  ];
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
