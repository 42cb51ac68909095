import { basename } from 'node:path';
import { at, Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { addTo, groupBy } from '../base/lists.ts';
import { number, printable, shown } from '../base/words.ts';
import { linkSteps, type Unlinked } from './dependencies.ts';
import { STEP_OPTIONS, type StepOptions } from './options.ts';
import type { Problems } from './problems.ts';
import { layered, type RawOption, settle } from './raw-options.ts';
import { fillText, type Swept } from './shell-text.ts';
import { combinations, fillCommand, fillOptions, sweepsOf } from './sweep.ts';
import type { StepRequest, Template } from './template.ts';

/**
 * Turns what was written into steps: sweeps expanded, options read, names made distinct, `after` linked.
 * A step's own options beat the `flags` given for a whole file, those the file's defaults, and those the settings.
 */
export function expandSteps(
  templates: Template[],
  settings: RawOption[],
  flags: RawOption[],
  problems: Problems,
): StepRequest[] {
  const steps: Unlinked[] = [];
  for (const template of templates) {
    const options = layered(STEP_OPTIONS, settings, template.defaults ?? [], flags, template.options);
    const sweeps = problems.collect(() => sweepsOf(options)) ?? [];
    if (steps.length + sweeps.reduce((n, { values }) => n * values.length, 1) > LIMITS.steps) {
      throw new Refusal(
        `${template.place}: this makes more than the limit of ${number(LIMITS.steps)} steps. Split the run.`,
      );
    }
    for (const swept of combinations(sweeps)) {
      steps.push(oneStep(template, options, swept, steps.length, problems));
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
  template: Template,
  written: RawOption[],
  swept: Swept,
  index: number,
  problems: Problems,
): Unlinked {
  const rawOptions = problems.collect(() => fillOptions(written, swept)) ?? [];
  const options =
    problems.collect(() => settle(STEP_OPTIONS, rawOptions)) ?? settleSound(rawOptions, problems);
  const command =
    problems.collect(() => at(template.place, () => fillCommand(template.command, swept))) ?? [];
  const conflict = conflictIn(options, command);
  if (conflict) problems.add(template.place, conflict);

  const name = written.findLast((raw) => raw.name === 'job-name');
  const program =
    typeof template.command === 'string'
      ? /(?:\w+=\S*\s+)*([^\s;&|]*)/.exec(template.command.trim())?.[1]
      : template.command[0];
  const family = name?.text ?? template.label ?? (basename(program ?? '') || 'step');
  const unnamed = [...swept].filter(([key]) => !family.includes(`{${key}}`)).map(([, value]) => value);
  return {
    request: {
      index,
      name: printable([fillText(family, swept), ...unnamed].join('-')),
      named: !!name,
      command,
      options,
      after: [],
      values: swept.size > 0 ? Object.fromEntries(swept) : undefined,
    },
    family,
    template,
    place: name?.place ?? template.place,
    needs: template.after.map((need) => ({ ...need, text: printable(fillText(need.text, swept)) })),
  };
}

/** Notes every option that is wrong, and reads the rest. */
function settleSound(rawOptions: RawOption[], problems: Problems): StepOptions {
  return settle(
    STEP_OPTIONS,
    rawOptions.filter((raw) => problems.collect(() => settle(STEP_OPTIONS, [raw]))),
  );
}

function conflictIn(options: StepOptions, command: string[]): string | undefined {
  const memory = (['mem', 'mem-per-cpu', 'mem-per-gpu'] as const).filter(
    (name) => options[name] !== undefined,
  );
  if (memory.length > 1) return `--${memory[0]} and --${memory[1]} exclude each other. Keep one.`;
  if (options['cpus-per-gpu'] && options['cpus-per-task'])
    return '--cpus-per-gpu and -c exclude each other. Keep one.';
  if (options['gpu-mem'] === 0) return '--gpu-mem must be more than 0. Give what one rank needs, such as 8G.';
  if (options['gpu-mem'] && options.overlap)
    return '--gpu-mem is a claim, and --overlap claims nothing. Keep one.';
  return command.some((word) => word.includes('\0'))
    ? 'the command holds a NUL character. Remove it.'
    : undefined;
}

/** Repeats get -1, -2 and so on. Two steps of a file may not share a name, since `after` refers to it. */
function makeNamesDistinct(steps: Unlinked[], problems: Problems): void {
  const groups = groupBy(steps, ({ request }) => request.name);
  const taken = new Set(groups.keys());
  for (const [name, group] of groups) {
    if (group.length === 1) continue;
    const [first, ...others] = group.filter(
      ({ request, place }) => request.named && /:\d+:\d+: /.test(place),
    );
    for (const { place, template } of others) {
      if (template === first?.template) continue;
      problems.add(
        place,
        `${shown(name)} is also the name of the step at ${first?.template.place}. Rename one.`,
      );
    }
    let n = 0;
    for (const { request } of group) {
      do request.name = `${name}-${++n}`;
      while (taken.has(request.name));
      taken.add(request.name);
    }
  }
}
