import { basename, isAbsolute, join, resolve } from 'node:path';
import { at, Refusal } from '../../base/errors.ts';
import { shown } from '../../base/words.ts';
import { fillPath } from '../filling/options.ts';
import { bracedIn, placeholdersIn, type Swept } from '../filling/placeholders.ts';
import type { RawOption } from '../options/raw.ts';
import type { Problems } from '../problems.ts';
import type { StepRequest } from '../step-request.ts';
import { type Combination, combinations, type Grid } from '../sweeps/combinations.ts';
import type { TemplateCopy, TemplateReader, TemplateSource } from './source.ts';

/** One `--template PATH[=NAME]` of a written step. */
interface TemplateOption {
  place: string;
  path: string;
  name?: string;
}

/** The last `=` starts the name. With nothing behind it, the copy keeps the template's name. */
function templateOptionsIn(options: RawOption[]): TemplateOption[] {
  return options.flatMap(({ name, text, place }) => {
    if (name !== 'template' || text === '') return [];
    const cut = text.lastIndexOf('=');
    return cut < 1
      ? { place, path: text }
      : { place, path: text.slice(0, cut), name: text.slice(cut + 1) || undefined };
  });
}

/** Every template that a step of the grid copies. A path may hold values, so there can be one for each step. */
export function templateSourcesOf(
  options: RawOption[],
  grid: Grid,
  read: TemplateReader,
  problems: Problems,
): TemplateSource[] {
  const sources = new Set<TemplateSource>();
  for (const template of templateOptionsIn(options)) {
    const needed = placeholdersIn(template.path).filter((name) => grid.variables.has(name));
    for (const combination of combinations(grid)) {
      // An empty value has a message of its own.
      if (bracedIn(template.path).some((name) => combination.swept.get(name) === '')) continue;
      const source = problems.collect(() => sourceOf(template, combination, read));
      if (source) sources.add(source);
      if (needed.length === 0 || problems.plenty) break;
    }
  }
  return [...sources];
}

/** The fields of a step that has templates. No text is filled in here: that is left to the step's start. */
export function copiesOf(
  options: RawOption[],
  chdir: string | undefined,
  combination: Combination,
  read: TemplateReader,
): Pick<StepRequest, 'templates' | 'templateDigest'> {
  const { grid, swept: values } = combination;
  const copies = templateOptionsIn(options).map((template) => {
    const source = sourceOf(template, combination, read);
    const name = at(placeOf(template, combination), () => nameOf(template, source, grid, values));
    return { source, name, target: resolve(chdir ?? '.', name), values };
  });
  return { templates: copies, templateDigest: () => copies.reduce(withCopy, '') };
}

/** The template's own digest and the values that it takes say all that its filled text would. */
function withCopy(digest: string, { source, name, values }: TemplateCopy & { name: string }): string {
  const taken = [...values].filter(([key]) => source.names.includes(key) || source.names.includes(`${key}?`));
  return `${digest}${[name, source.digest, ...taken.flat()].join('\0')}\0\0`;
}

/** Refuses a file that has a known `{name}`, and would be copied as it is. */
export function checkFillable(
  { path, entries }: TemplateSource,
  known: ReadonlySet<string>,
  problems: Problems,
): void {
  for (const entry of known.size > 0 ? entries : []) {
    if (entry.type !== 'file' || !entry.unfillable) continue;
    const name = entry.unfillable.find([...known].flatMap((one) => [one, `${one}?`]));
    if (name === undefined) continue;
    problems.add(
      join(path, entry.path),
      `{${name}} cannot be filled in: ${entry.unfillable.why}. To keep the file as it is, copy it in the command.`,
    );
  }
}

function sourceOf(template: TemplateOption, combination: Combination, read: TemplateReader): TemplateSource {
  const { path, place } = template;
  if (!path.includes('{')) return at(place, () => read(path));
  const { grid, swept } = combination;
  return at(placeOf(template, combination), () => read(fillPath(path, swept, grid, 'the template')));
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
