import { commandFiller } from './filling/command.ts';
import { placeholdersIn } from './filling/placeholders.ts';
import { checkStrayNames, checkTemplateNames } from './filling/stray-names.ts';
import { writtenName } from './names.ts';
import { layered, type RawOption } from './options/raw.ts';
import { STEP_OPTIONS, SWEEP_OPTIONS } from './options/table.ts';
import type { Problems } from './problems.ts';
import { withResultsReplaced } from './result-names.ts';
import { checkSweeps, warnOfUnusedSweeps } from './sweeps/checks.ts';
import { type Grid, gridOf, NO_GRID, namesIn } from './sweeps/combinations.ts';
import { checkEmptyWords, isTakenFromCell, rowOptions } from './sweeps/empty-cells.ts';
import type { FileSweeps } from './sweeps/file-sweeps.ts';
import type { Row } from './sweeps/rows.ts';
import type { SetValues } from './sweeps/set-values.ts';
import type { TemplateFiles } from './templates/files.ts';
import { sourcesOf, type TemplateOption, templateOptionsIn } from './templates/step-templates.ts';
import { mentionsOf, type WrittenStep } from './written-step.ts';

/** What holds for every written step of a run. */
export interface RunContext {
  settings: RawOption[];
  /** The step options that the command line gives for a whole file or list. */
  flags: RawOption[];
  set: SetValues;
  templateFiles: TemplateFiles;
}

/** A written step with all that its steps have in common, which is worked out and checked once. */
export interface Expansion {
  written: WrittenStep;
  /** Its own options beat the flags, those its file's defaults, and those the settings. */
  options: RawOption[];
  /** The same for one row of its table, whose empty cells leave some out. */
  optionsOfRow?: (row: Row) => RawOption[];
  grid: Grid;
  templates: TemplateOption[];
  fillCommand: ReturnType<typeof commandFiller>;
}

export function expansionOf(
  written: WrittenStep,
  { settings, flags, set, templateFiles }: RunContext,
  fileSweeps: FileSweeps,
  problems: Problems,
): Expansion {
  const layers = withResultsReplaced([settings, written.defaults ?? [], flags, written.options], problems);
  const options = layered(STEP_OPTIONS, ...layers);
  const templates = templateOptionsIn(options);
  if (set.values.size === 0 && templates.length === 0 && !options.some(({ name }) => SWEEP_OPTIONS.has(name)))
    return {
      written,
      options,
      grid: NO_GRID,
      templates,
      fillCommand: commandFiller(written.command, NO_GRID.variables),
    };
  const gridWith = (inTemplates: string[]) => {
    const mentions = mentionsOf(written, options, inTemplates);
    return { mentions, grid: problems.collect(() => gridOf(written.place, options, mentions, set.values)) };
  };
  // A template's path may hold values, and its text may name more of them.
  const first = gridWith([]);
  const sources = first.grid ? sourcesOf(templates, first.grid, templateFiles, problems) : [];
  const inTemplates = [...new Set(sources.flatMap(({ names }) => names))];
  const { mentions, grid = NO_GRID } = inTemplates.length > 0 ? gridWith(inTemplates) : first;
  const fillCommand = commandFiller(written.command, grid.variables);
  const expansion = { written, options, grid, templates: first.grid ? templates : [], fillCommand };
  if (namesIn(grid).length === 0) return expansion;

  set.noteUse([...grid.variables.keys(), ...layers.flat().flatMap(({ text }) => placeholdersIn(text))]);
  checkStrayNames(grid, written, options, mentions, problems);
  for (const { path, names } of sources) checkTemplateNames(grid, path, names, mentions, problems);
  checkSweeps(grid, options, problems);
  const ownMentions = (own: RawOption[]) => mentionsOf({ ...written, after: [] }, own, inTemplates);
  const isNeedless =
    fileSweeps.isGiven && fileSweeps.noteStep(writtenName(written, options), options, ownMentions(options));
  if (!isNeedless) warnOfUnusedSweeps(grid, mentions, problems);
  if (!grid.table) return expansion;
  checkEmptyWords(grid.table, ownMentions(options.filter((raw) => !isTakenFromCell(raw))), problems);
  return { ...expansion, optionsOfRow: rowOptions(grid.table, layers, problems) };
}
