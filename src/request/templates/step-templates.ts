import { basename, isAbsolute, join, resolve } from 'node:path';
import { at, Refusal } from '../../base/errors.ts';
import { addTo } from '../../base/lists.ts';
import { shown } from '../../base/words.ts';
import { fillPath } from '../filling/options.ts';
import { placeholdersIn, type Swept } from '../filling/placeholders.ts';
import type { RawOption } from '../options/raw.ts';
import type { Problems } from '../problems.ts';
import type { StepRequest } from '../step-request.ts';
import { type Combination, combinations, type Grid } from '../sweeps/combinations.ts';
import type { TemplateCopy } from './copy.ts';
import { contentOf, type TemplateEntry, type TemplateFiles, type TemplateSource } from './files.ts';

/** One `--template PATH[=NAME]` of a written step. */
export interface TemplateOption {
  place: string;
  path: string;
  name?: string;
}

/** The last `=` starts the name. With nothing behind it, the copy keeps the template's name. */
export function templateOptionsIn(options: RawOption[]): TemplateOption[] {
  return options.flatMap(({ name, text, place }) => {
    if (name !== 'template' || text === '') return [];
    const cut = text.lastIndexOf('=');
    return cut < 1
      ? { place, path: text }
      : { place, path: text.slice(0, cut), name: text.slice(cut + 1) || undefined };
  });
}

/** Every template that a step of the grid copies. A path may hold values, so there can be one for each step. */
export function sourcesOf(
  templates: TemplateOption[],
  grid: Grid,
  files: TemplateFiles,
  problems: Problems,
): TemplateSource[] {
  const sources = new Set<TemplateSource>();
  for (const template of templates) {
    const needed = placeholdersIn(template.path).filter((name) => grid.variables.has(name));
    for (const combination of combinations(grid)) {
      // An empty cell has a message of its own.
      if (combination.row && needed.some((name) => combination.swept.get(name) === '')) continue;
      const source = problems.collect(() => sourceOf(template, grid, combination, files, problems));
      if (source) sources.add(source);
      if (needed.length === 0 || problems.plenty) break;
    }
  }
  return [...sources];
}

/** The fields of a step that has templates. No text is filled in here: that is left to the step's start. */
export function copiesOf(
  templates: TemplateOption[],
  chdir: string | undefined,
  grid: Grid,
  combination: Combination,
  files: TemplateFiles,
  problems: Problems,
): Pick<StepRequest, 'templates' | 'templateDigest'> {
  const { swept: values } = combination;
  const copies = templates.map((template) => {
    const source = sourceOf(template, grid, combination, files, problems);
    const name = at(placeOf(template, combination), () => nameOf(template, source, grid, values));
    return { source, name, target: resolve(chdir ?? '.', name), values };
  });
  return { templates: copies, templateDigest: () => copies.reduce(withCopy, '') };
}

/** The template's own digest and the values that it takes say all that its filled text would. */
function withCopy(digest: string, { source, name, values }: TemplateCopy & { name: string }): string {
  return `${digest}${name}\0${source.digest}${valuesFor(source.names, values)}\0\0`;
}

/** Refuses copies that would land on a template, or that would write different text to one path. */
export function checkCopies(steps: readonly StepRequest[], problems: Problems): void {
  const copiers = steps.filter(({ templates }) => templates);
  const sources = new Set(copiers.flatMap(({ templates = [] }) => templates.map(({ source }) => source)));
  const templateAt = new Map(
    [...sources].flatMap((source) => source.places.map((place) => [place, source] as const)),
  );
  problems.collect(() => compareFiles(stepsThatMeet(copiers, templateAt), templateAt));
}

/** Most copies have a place of their own. Only those that meet another, or a template, need comparing file by file. */
function stepsThatMeet(
  steps: StepRequest[],
  templateAt: ReadonlyMap<string, TemplateSource>,
): Set<StepRequest> {
  const aboveTemplates = new Set([...templateAt.keys()].flatMap(foldersAbove));
  const byTarget = new Map<string, StepRequest[]>();
  for (const step of steps) for (const { target } of step.templates ?? []) addTo(byTarget, target, step);
  const hasFolders = [...templateAt.values()].some(({ entries }) => entries[0]?.type === 'folder');
  const crowded = new Set<string>();
  byTarget.forEach((own, target) => {
    const outer = hasFolders
      ? foldersAbove(target).filter((path) => byTarget.has(path) || templateAt.has(path))
      : [];
    if (own.length > 1 || outer.length > 0 || aboveTemplates.has(target) || templateAt.has(target))
      for (const path of [target, ...outer]) crowded.add(path);
  });
  return new Set([...crowded].flatMap((target) => byTarget.get(target) ?? []));
}

function compareFiles(steps: Iterable<StepRequest>, templateAt: ReadonlyMap<string, TemplateSource>): void {
  const written = new Map<string, { content: string; step: StepRequest }>();
  for (const step of steps) {
    for (const [path, content] of filesOf(step)) {
      const other = written.get(path);
      if (other && other.content !== content) throw clash(other.step, step, path);
      if (other) continue;
      const template = [path, ...foldersAbove(path)].map((place) => templateAt.get(place)).find(Boolean);
      if (template)
        throw new Refusal(
          `${step.name}: --template would write ${path} over the template ${shown(template.path)}. Give the step a folder outside it with --mkdir -D, or the copy another name with --template PATH=NAME.`,
        );
      written.set(path, { content, step });
    }
  }
}

function clash(first: StepRequest, second: StepRequest, path: string): Refusal {
  const differing = Object.entries(second.values ?? {}).find(
    ([name, value]) => first.values?.[name] !== value,
  );
  const own = differing ? `{${differing[0]}}` : second.name;
  return new Refusal(
    `${first.name} and ${second.name} would write different text to ${path}. Give each step a folder, as with --mkdir -D 'runs/${own}', or each copy a name, as with --template 'PATH=in.${own}'.`,
  );
}

/** What the step writes to each path. Of its own templates, the later one wins. */
function filesOf({ templates = [] }: StepRequest): Map<string, string> {
  const filled = (entry: TemplateEntry, values: Swept) =>
    contentOf(entry) + (entry.type === 'file' ? valuesFor(entry.names, values) : '');
  return new Map(
    templates.flatMap(({ source, target, values }) =>
      source.entries.map(
        (entry) => [entry.path ? `${target}/${entry.path}` : target, filled(entry, values)] as const,
      ),
    ),
  );
}

function valuesFor(names: string[], values: Swept): string {
  let text = '';
  values.forEach((value, name) => {
    if (names.includes(name)) text += `\0${name}\0${value}`;
  });
  return text;
}

function foldersAbove(path: string): string[] {
  const folders: string[] = [];
  for (let end = path.lastIndexOf('/'); end > 0; end = path.lastIndexOf('/', end - 1))
    folders.push(path.slice(0, end));
  return folders;
}

function sourceOf(
  template: TemplateOption,
  grid: Grid,
  combination: Combination,
  files: TemplateFiles,
  problems: Problems,
): TemplateSource {
  if (!template.path.includes('{')) return at(template.place, () => files.read(template.path, problems));
  return at(placeOf(template, combination), () =>
    files.read(fillPath(template.path, combination.swept, grid, 'the template'), problems),
  );
}

function nameOf(template: TemplateOption, source: TemplateSource, grid: Grid, values: Swept): string {
  const name = template.name ? fillPath(template.name, values, grid, 'the copy') : basename(source.path);
  if (isAbsolute(name) || /(^|\/)\.\.(\/|$)/.test(name))
    throw new Refusal(
      `${shown(name)} is outside the step's folder. Write PATH=NAME with a name inside it, and choose the folder with -D.`,
    );
  const isFile = source.entries[0]?.type === 'file';
  return isFile && /(^|\/)\.?$/.test(name) ? join(name, basename(source.path)) : name;
}

function placeOf({ place, path, name = '' }: TemplateOption, { row }: Combination): string {
  return row && `${path}${name}`.includes('{') ? `${row.place}: ${place}` : place;
}
