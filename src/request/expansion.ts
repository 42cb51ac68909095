import type { Environment } from '../base/tool.ts';
import { commandFiller } from './filling/command.ts';
import { type Passage, passagesOf, templatePassages } from './filling/passages.ts';
import { namesOf, placeholdersIn } from './filling/placeholders.ts';
import { checkStrayNames, type Names } from './filling/stray-names.ts';
import { checkStrayVariables } from './filling/stray-variables.ts';
import { layered, type RawOption } from './options/raw.ts';
import { STEP_OPTIONS, SWEEP_OPTIONS } from './options/table.ts';
import type { Problems } from './problems.ts';
import { withResultsReplaced } from './result-names.ts';
import { checkSweeps, needlessSweep } from './sweeps/checks.ts';
import { type Grid, gridOf, NAME_COLUMN, NO_GRID, namesIn } from './sweeps/combinations.ts';
import type { SetValues } from './sweeps/set-values.ts';
import type { TemplateReader, TemplateSource } from './templates/source.ts';
import {
  checkFillable,
  sourcesOf,
  type TemplateOption,
  templateOptionsIn,
} from './templates/step-templates.ts';
import { type Mentions, mentionsOf, type WrittenStep } from './written-step.ts';

/** What holds for every written step of a run. */
export interface RunContext {
  settings: RawOption[];
  /** The step options that the command line gives for a whole file or list. */
  flags: RawOption[];
  set: SetValues;
  readTemplate: TemplateReader;
  /** The variables that the steps inherit. */
  env: Environment;
}

/** A written step with all that its steps have in common, which is worked out and checked once. */
export interface Expansion {
  written: WrittenStep;
  /** The settings, its file's defaults, the flags and its own options. Each beats those before it. */
  layers: RawOption[][];
  options: RawOption[];
  grid: Grid;
  templates: TemplateOption[];
  fillCommand: ReturnType<typeof commandFiller>;
}

/** `sweptInRun` has the names that any step of the run sweeps, each with that step's place. */
export function expansionOf(
  written: WrittenStep,
  context: RunContext,
  sweptInRun: ReadonlyMap<string, string>,
  problems: Problems,
): Expansion {
  const { settings, flags, set, env } = context;
  const layers = withResultsReplaced([settings, written.defaults ?? [], flags, written.options], problems);
  const options = layered(STEP_OPTIONS, ...layers);
  const templates = templateOptionsIn(options);
  const expansionWith = (grid: Grid | undefined): Expansion => {
    const fillCommand = commandFiller(written.command, (grid ?? NO_GRID).variables);
    return { written, layers, options, grid: grid ?? NO_GRID, templates: grid ? templates : [], fillCommand };
  };
  const hasValues = set.values.size > 0 || sweptInRun.size > 0;
  if (!hasValues) return expansionWith(NO_GRID);

  const gridWith = (inTemplates: string[]) => {
    const mentions = mentionsOf(written, options, inTemplates);
    return { mentions, grid: problems.collect(() => gridOf(written.place, options, mentions, set.values)) };
  };
  // A template's path may hold values, and its text may name more of them.
  const first = gridWith([]);
  const sources = first.grid ? sourcesOf(templates, first.grid, context.readTemplate, problems) : [];
  const inTemplates = [...new Set(sources.flatMap(({ names }) => names))].flatMap(namesOf);
  const { mentions, grid } = inTemplates.length > 0 ? gridWith(inTemplates) : first;
  if (!grid) return expansionWith(undefined);

  set.noteUse([...grid.variables.keys(), ...layers.flat().flatMap(({ text }) => placeholdersIn(text))]);
  const names = namesFor(grid, mentions, sweptInRun, set);
  for (const passage of allPassages(written, options, sources)) {
    checkStrayNames(passage, names, problems);
    checkStrayVariables(passage, names, { options, env, mentions }, problems);
  }
  for (const source of sources) checkFillable(source, names.known, problems);
  checkSweeps(grid, options, problems);
  const besideFile = written.defaults
    ? flags.filter((raw) => SWEEP_OPTIONS.has(raw.name) && options.includes(raw))
    : [];
  const needless =
    besideFile.length > 0 &&
    needlessSweep(besideFile, mentionsOf({ ...written, after: [] }, options, inTemplates));
  if (needless) problems.add(written.place, needless);
  return expansionWith(grid);
}

export function allPassages(
  written: WrittenStep,
  options: RawOption[],
  sources: TemplateSource[],
): Passage[] {
  return [...passagesOf(written, options), ...sources.flatMap(templatePassages)];
}

function namesFor(grid: Grid, mentions: Mentions, inRun: Names['inRun'], { literal }: SetValues): Names {
  const known = namesIn(grid);
  return {
    known: new Set(known),
    unused: known.filter((name) => !mentions.has(name) && !grid.set.has(name) && name !== NAME_COLUMN),
    hasIdleSweep: Boolean(grid.table?.isUnnamed) || grid.sweeps.some(({ name }) => !mentions.has(name)),
    inRun,
    literal,
    unnamedTable: grid.table?.isUnnamed ? grid.table.source : undefined,
  };
}
