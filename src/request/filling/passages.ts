import type { RawOption } from '../options/raw.ts';
import { SWEEP_OPTIONS } from '../options/table.ts';
import type { TemplateSource } from '../templates/source.ts';
import type { WrittenStep } from '../written-step.ts';
import { bracedIn } from './placeholders.ts';
import { scriptIndex } from './script-readers.ts';

/** A piece of a written step that values are filled into. */
export interface Passage {
  place: string;
  /** A `word` goes to a program as it is, as an argument or a variable. */
  kind: 'shell' | 'word' | 'option' | 'template';
  text: string;
  /** All that stands in braces in `text`. */
  braced: string[];
  /** Of an argument: those before it. */
  before?: string;
}

/** `after` is left out, since it may name another step's sweep, and so is `--result`, whose braces count repeats. */
export function passagesOf(
  { command, place }: WrittenStep,
  options: RawOption[],
  sources: TemplateSource[],
): Passage[] {
  const words = typeof command === 'string' ? [command] : command;
  const script = typeof command === 'string' ? 0 : scriptIndex(command);
  return [
    ...words.map((text, index): Passage => {
      const before = words.slice(Math.max(0, index - 5), index).join(' ');
      return { place, kind: index === script ? 'shell' : 'word', text, braced: bracedIn(text), before };
    }),
    ...options
      .filter(({ name }) => !SWEEP_OPTIONS.has(name) && name !== 'result')
      .map(({ name, text, place }): Passage => {
        const kind = /^(env|launcher-arg|ready)$/.test(name) ? 'word' : 'option';
        return { place, kind, text, braced: bracedIn(text) };
      }),
    ...sources.flatMap(templatePassages),
  ];
}

function templatePassages({ path, entries }: TemplateSource): Passage[] {
  return entries.flatMap((entry): Passage[] => {
    if (entry.type !== 'file' || entry.text === undefined) return [];
    const place = entry.path ? `${path}/${entry.path}` : path;
    return [{ place, kind: 'template', text: entry.text, braced: entry.names }];
  });
}
