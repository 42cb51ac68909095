import { unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { commandFiller } from './filling/command.ts';
import { passagesOf } from './filling/passages.ts';
import { namesMeantBy, placeholdersIn } from './filling/placeholders.ts';
import { checkStrayNames, type NameScope } from './filling/stray-names.ts';
import { checkStrayVariables } from './filling/stray-variables.ts';
import { layered, type RawOption } from './options/raw.ts';
import { STEP_OPTIONS, SWEEP_OPTIONS } from './options/table.ts';
import type { Problems } from './problems.ts';
import { withResultsReplaced } from './result-names.ts';
import { checkSweeps, needlessSweep } from './sweeps/checks.ts';
import { type Grid, gridOf, NO_GRID } from './sweeps/combinations.ts';
import type { SetValues } from './sweeps/set-values.ts';
import type { TemplateReader } from './templates/source.ts';
import { checkFillable, templateSourcesOf } from './templates/step-templates.ts';
import { namesAskedBy, type WrittenStep } from './written-step.ts';

/** What holds for every written step of a run. */
export interface ExpansionContext {
  settings: RawOption[];
  /** The step options that the command line gives for a whole file or list. */
  flags: RawOption[];
  set: SetValues;
  readTemplate: TemplateReader;
  /** The variables that the steps inherit. */
  env: Environment;
  problems: Problems;
}

/** A written step with all that its steps have in common, which is worked out and checked once. */
export interface Expansion {
  written: WrittenStep;
  /** The settings, its file's defaults, the flags and its own options. Each beats those before it. */
  layers: RawOption[][];
  options: RawOption[];
  /** None where its values have been refused. */
  grid?: Grid;
  fillCommand: ReturnType<typeof commandFiller>;
}

/** `inRun` has the names that any step of the run sweeps, each with that step's place. */
export function expansionOf(
  written: WrittenStep,
  context: ExpansionContext,
  inRun: NameScope['inRun'],
): Expansion {
  const { settings, flags, set, problems } = context;
  const layers = withResultsReplaced([settings, written.defaults ?? [], flags, written.options], problems);
  const options = layered(STEP_OPTIONS, ...layers);
  const hasValues = set.values.size > 0 || inRun.size > 0;
  const grid = hasValues
    ? problems.collect(() => checkedGrid({ written, layers, options }, context, inRun))
    : NO_GRID;
  const fillCommand = commandFiller(written.command, (grid ?? NO_GRID).variables);
  return { written, layers, options, grid, fillCommand };
}

function checkedGrid(
  { written, layers, options }: Omit<Expansion, 'fillCommand'>,
  { flags, set, env, readTemplate, problems }: ExpansionContext,
  inRun: NameScope['inRun'],
): Grid {
  let asked = namesAskedBy(written, options);
  let grid = gridOf(written.place, options, asked, set.values);
  // A template's path may hold values, and its text may name more of them.
  const sources = templateSourcesOf(options, grid, readTemplate, problems);
  const inTemplates = unique(sources.flatMap(({ names }) => names)).flatMap(namesMeantBy);
  if (inTemplates.length > 0) {
    asked = namesAskedBy(written, options, inTemplates);
    grid = gridOf(written.place, options, asked, set.values);
  }
  set.noteUse([...grid.variables.keys(), ...layers.flat().flatMap(({ text }) => placeholdersIn(text))]);

  const known = new Set([
    ...grid.sweeps.map(({ name }) => name),
    ...(grid.table?.columns ?? []),
    ...grid.set.keys(),
  ]);
  const scope = { ...grid, asked, known, inRun, literal: set.literal };
  const isInherited = (variable: string) =>
    env[variable] !== undefined ||
    options.some(({ name, text }) => name === 'env' && text.startsWith(`${variable}=`));
  for (const passage of passagesOf(written, options, sources)) {
    checkStrayNames(passage, scope, problems);
    checkStrayVariables(passage, scope, isInherited, problems);
  }
  for (const source of sources) checkFillable(source, known, problems);
  checkSweeps(grid, options, problems);
  const besideFile = flags.filter((raw) => SWEEP_OPTIONS.has(raw.name) && options.includes(raw));
  if (written.defaults && besideFile.length > 0) {
    const needless = needlessSweep(besideFile, namesAskedBy({ ...written, after: [] }, options, inTemplates));
    if (needless) problems.add(written.place, needless);
  }
  return grid;
}
