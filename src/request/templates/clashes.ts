import { dirname } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import { unique } from '../../base/lists.ts';
import { shown } from '../../base/words.ts';
import type { StepRequest } from '../step-request.ts';
import { copiedFiles } from './copy.ts';
import type { TemplateSource } from './source.ts';

/** Refuses copies that would land on a template, or that would write different text to one path. */
export function refuseClashingCopies(steps: readonly StepRequest[]): void {
  const copiers = steps.filter(({ templates }) => templates);
  const sources = unique(copiers.flatMap(({ templates = [] }) => templates.map(({ source }) => source)));
  const templateAt = new Map(
    sources.flatMap((source) => source.places.map((place) => [place, source] as const)),
  );
  const around = (path: string): TemplateSource | undefined =>
    templateAt.get(path) ?? (path === '/' ? undefined : around(dirname(path)));
  const written = new Map<string, { content: string; step: StepRequest }>();
  for (const step of copiers) {
    for (const [path, content] of copiedFiles(step)) {
      const other = written.get(path);
      if (other && other.content !== content) throw clash(other.step, step, path);
      const template = around(path);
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
