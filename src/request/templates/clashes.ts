import { Refusal } from '../../base/errors.ts';
import { addTo } from '../../base/lists.ts';
import { shown } from '../../base/words.ts';
import type { Swept } from '../filling/placeholders.ts';
import type { Problems } from '../problems.ts';
import type { StepRequest } from '../step-request.ts';
import { contentOf, type TemplateEntry, type TemplateSource, valuesFor } from './source.ts';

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

function foldersAbove(path: string): string[] {
  const folders: string[] = [];
  for (let end = path.lastIndexOf('/'); end > 0; end = path.lastIndexOf('/', end - 1))
    folders.push(path.slice(0, end));
  return folders;
}
