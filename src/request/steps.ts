import { at, unlessRefused } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { printable } from '../base/words.ts';
import { type Expansion, type ExpansionContext, expansionOf } from './expansion.ts';
import { tooLong } from './filling/command.ts';
import { checkEmptyValues, optionsBesideEmpty } from './filling/empty-values.ts';
import { fillOptions } from './filling/options.ts';
import { passagesOf } from './filling/passages.ts';
import { fillText } from './filling/placeholders.ts';
import { linkSteps, type Unlinked } from './linking.ts';
import { globOf } from './name-globs.ts';
import { defaultName, makeNamesDistinct, nameWrittenSteps, stepNamesOf } from './names.ts';
import { type RawOption, settle } from './options/raw.ts';
import { STEP_OPTIONS, type StepOptions, SWEEP_OPTIONS } from './options/table.ts';
import { type Problems, tooManySteps } from './problems.ts';
import { checkResultNames, isResult } from './result-names.ts';
import type { StepRequest } from './step-request.ts';
import { linkSupport } from './support.ts';
import { sweptNames } from './sweeps/checks.ts';
import {
  type Combination,
  combinations,
  NO_GRID,
  recordedValuesOf,
  stepCountOf,
} from './sweeps/combinations.ts';
import { refuseClashingCopies } from './templates/clashes.ts';
import type { TemplateSource } from './templates/source.ts';
import { copiesOf } from './templates/step-templates.ts';
import type { WrittenStep } from './written-step.ts';

/**
 * Turns what was written into steps: sweeps expanded, options read, names made distinct, `after` linked. Without
 * `areAll`, they are some lines of a stream.
 */
export function expandSteps(
  writtenSteps: WrittenStep[],
  context: ExpansionContext,
  areAll = true,
): StepRequest[] {
  const { flags, set, problems } = context;
  const steps: Unlinked[] = [];
  const sweptInRun = new Map(
    writtenSteps.flatMap(({ defaults = [], options, place }) =>
      [...defaults, ...flags, ...options].flatMap(sweptNames).map((name) => [name, place] as const),
    ),
  );
  const results = new Set<RawOption>();
  for (const written of writtenSteps) {
    const expansion = expansionOf(written, context, sweptInRun);
    const { grid = NO_GRID, options } = expansion;
    if (steps.length + stepCountOf(grid) > LIMITS.steps) throw tooManySteps(written.place);
    for (const raw of options.filter(isResult)) results.add(raw);
    for (const combination of combinations(grid)) {
      steps.push(oneStep(expansion, combination, steps.length, context));
      if (problems.plenty) break;
    }
  }
  makeNamesDistinct(steps, problems);
  nameWrittenSteps(steps);
  const sweepFlag = flags.find(({ name }) => SWEEP_OPTIONS.has(name));
  linkSteps(steps, sweepFlag, problems);
  linkSupport(steps, !writtenSteps[0]?.defaults, problems);
  checkResultNames(results, new Set([...sweptInRun.keys(), ...set.values.keys()]), problems);
  const requests = steps.map(({ request }) => request);
  problems.collect(() => refuseClashingCopies(requests));
  if (areAll) set.checkUsed(problems);
  checkMkdir(requests, context);
  problems.refuseIfAny();
  return requests;
}

function oneStep(
  expansion: Expansion,
  combination: Combination,
  index: number,
  { readTemplate, problems }: ExpansionContext,
): Unlinked {
  const { written, fillCommand } = expansion;
  const { grid, swept, row } = combination;
  const place = row?.place ?? written.place;
  const hasEmpty = [...swept.values()].includes('');
  const unfilled = hasEmpty ? optionsBesideEmpty(expansion.layers, combination) : expansion.options;
  const lacks = (sources: TemplateSource[]) =>
    hasEmpty && checkEmptyValues(passagesOf(written, unfilled, sources), combination, problems);
  // An option that lacks a value would be refused once more for what is left of it.
  const filled = lacks([]) ? [] : problems.collect(() => fillOptions(unfilled, combination));
  const options = readOptions(filled ?? [], problems);
  const conflict = conflictIn(options);
  if (conflict) problems.add(written.place, conflict);
  const command = problems.collect(() => at(place, () => fillCommand(swept))) ?? [];
  // A worker is sent its shell text through a pipe.
  const fault = faultIn(command, options, Boolean(options.pack) && typeof written.command === 'string');
  if (fault) problems.add(place, fault);

  const chosen = unfilled.findLast((raw) => raw.name === 'job-name');
  const family = chosen?.text ?? defaultName(written);
  const { name, fullName } = stepNamesOf(family, Boolean(chosen), combination);
  const request: StepRequest = {
    index,
    name,
    written: undefined,
    named: Boolean(chosen),
    knownAs: row && (chosen?.text ?? ''),
    command,
    options,
    after: [],
    values: recordedValuesOf(combination),
  };
  // With options or values that could not be read, the step's folder is not known.
  if (options.template && expansion.grid) {
    const copies = () => copiesOf(expansion.options, options.chdir, combination, readTemplate);
    Object.assign(request, problems.collect(copies));
    lacks(request.templates?.map(({ source }) => source) ?? []);
  }
  const needs = written.after.map((need) => ({
    ...need,
    text: printable(fillText(need.text, swept)),
    glob: globOf(need.text, swept),
  }));
  return { request, written, chosen, family: fillText(family, grid.set), fullName, needs };
}

/** Notes every option that is wrong, and reads the rest. */
function readOptions(rawOptions: RawOption[], problems: Problems): StepOptions {
  const read = (some: RawOption[]) => () => settle(STEP_OPTIONS, some);
  // Braces that are left have been refused already, if anything has.
  const isSound = (raw: RawOption) =>
    raw.text.includes('{') && problems.hasAny ? unlessRefused(read([raw])) : problems.collect(read([raw]));
  const options = unlessRefused(read(rawOptions)) ?? settle(STEP_OPTIONS, rawOptions.filter(isSound));
  if (options.torch && !rawOptions.some(({ name }) => name === 'gpu-visibility'))
    options['gpu-visibility'] = 'step';
  return options;
}

/** Without a folder, the steps that were meant to have one each would all write into the same. A setting may be idle. */
function checkMkdir(steps: StepRequest[], { settings, problems }: ExpansionContext): void {
  const makers = steps.filter(({ options }) => options.mkdir);
  if (makers.length === 0 || makers.some(({ options }) => options.chdir)) return;
  if (!settings.some(({ name }) => name === 'mkdir'))
    problems.add('--mkdir', 'there is no folder to make. Name one with -D, or drop --mkdir.');
}

function faultIn(command: string[], { env }: StepOptions, mayBeLong: boolean): string | undefined {
  const isLong = (text: string) =>
    text.length * 3 > LIMITS.wordBytes && Buffer.byteLength(text) > LIMITS.wordBytes;
  if (command.some((word) => word.includes('\0'))) return 'the command holds a NUL character. Remove it.';
  if (!mayBeLong && command.some(isLong)) return tooLong('the command');
  const long = env?.find(([, value]) => isLong(value));
  return long && tooLong(`the value of ${long[0]}`);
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
