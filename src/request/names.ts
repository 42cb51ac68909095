import { basename } from 'node:path';
import { groupBy } from '../base/lists.ts';
import { printable, shown } from '../base/words.ts';
import { fillText } from './filling/placeholders.ts';
import { placeOfName, type Unlinked } from './linking.ts';
import type { Problems } from './problems.ts';
import { type Combination, NAME_COLUMN } from './sweeps/combinations.ts';
import type { WrittenStep } from './written-step.ts';

/** What a step is called when the user gives no name: its label, or its program. */
export function defaultName({ command, label }: WrittenStep): string {
  const program =
    typeof command === 'string' ? /(?:\w+=\S*\s+)*([^\s;&|]*)/.exec(command.trim())?.[1] : command[0];
  return label ?? (basename(program ?? '') || 'step');
}

/** Gives each step its `written`. Written steps that would share that name get -1, -2 and so on, or their one step's name. */
export function nameWrittenSteps(steps: Unlinked[]): void {
  const families = groupBy(steps, ({ written }) => (written.line === undefined ? written : 'the lines'));
  const nameOf = ([first]: Unlinked[]) =>
    first ? withoutValues(first.chosen?.text ?? '', first.written) : '';
  for (const [name, alike] of groupBy(families.values(), nameOf)) {
    for (const [index, family] of alike.entries()) {
      const own = family.length === 1 ? family[0]?.request.name : `${name}-${index + 1}`;
      for (const { request } of family) request.written = alike.length > 1 ? own : name;
    }
  }
}

/** `sim` for `sim-{event}`. */
function withoutValues(chosen: string, written: WrittenStep): string {
  const plain = chosen.replace(/^(\{[^{}]+\}[-_. ]*)+|[-_. =]*\{[^{}]+\}/g, '');
  return printable(plain || (written.line === undefined ? defaultName(written) : 'line'));
}

/** `family` filled in, then the values that it lacks. A row may have a shorter name, which serves unless it is repeated. */
export function stepNamesOf(family: string, isChosen: boolean, { grid, swept }: Combination) {
  const { sweeps, table } = grid;
  const isLacking = (name: string) => !family.includes(`{${name}}`) && !family.includes(`{${name}?}`);
  const join = (start: string[], columns: string[]) => {
    const keys = [...columns, ...sweeps.map(({ name }) => name)].filter(isLacking);
    return printable([...start, ...keys.map((key) => swept.get(key))].join('-'));
  };
  const [filled, used] = [fillText(family, swept), table?.used ?? []];
  const own = table && swept.get(NAME_COLUMN);
  const others = used.filter((column) => column !== NAME_COLUMN);
  if (isChosen && !used.every(isLacking)) return { name: join([filled], []), fullName: join([filled], used) };
  if (own && used.includes(NAME_COLUMN)) {
    const start = isChosen ? [filled, own] : [own];
    return { name: join(start, []), fullName: join(start, others) };
  }
  const name = join([filled], others);
  return { name, fullName: name };
}

/** Repeats get their values, or else -1, -2 and so on. */
export function makeNamesDistinct(steps: Unlinked[], problems: Problems): void {
  if (new Set(steps.map(({ request }) => request.name)).size === steps.length) return;
  let groups = groupBy(steps, ({ request }) => request.name);
  for (const group of groups.values()) {
    if (group.length === 1) continue;
    noteSharedName(group, problems);
    for (const { request, fullName } of group) request.name = fullName;
  }
  groups = groupBy(steps, ({ request }) => request.name);
  const taken = new Set(groups.keys());
  for (const [name, group] of groups) if (group.length > 1) numberRepeats(name, group, taken);
}

/** Two steps of a file may not share a name, since `after` refers to it. */
function noteSharedName(group: Unlinked[], problems: Problems): void {
  const [first, ...others] = group.filter(isNamedInFile);
  for (const other of others.filter(({ written }) => written !== first?.written))
    problems.add(
      placeOfName(other),
      `${shown(other.request.name)} is also the name of the step at ${first?.written.place}. Rename one.`,
    );
}

function isNamedInFile({ chosen, written: { defaults, options } }: Unlinked): boolean {
  return Boolean(chosen && defaults && [...defaults, ...options].includes(chosen));
}

function numberRepeats(name: string, group: Unlinked[], taken: Set<string>): void {
  let n = 0;
  for (const { request } of group) {
    do request.name = `${name}-${++n}`;
    while (taken.has(request.name));
    taken.add(request.name);
  }
}
