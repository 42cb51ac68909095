import { LIMITS } from '../base/limits.ts';
import { itemsOf, parseValue, type Value } from './document.ts';
import { entriesOf, isNull, optionsIn, scalarOf, unknownKey, wrongType } from './options/entries.ts';
import type { RawOption } from './options/raw.ts';
import { STEP_OPTIONS } from './options/table.ts';
import { type Problems, tooManySteps } from './problems.ts';
import type { Need, WrittenStep, WrittenSteps } from './written-step.ts';

const TOP_KEYS = ['steps', 'defaults', 'vars', '$schema'];
const COMMAND_KEY = /(^[ -]*|[{,]\s*|\t)"?command"?:/gm;
const STEP_KEYS = ['name', 'command', 'after', 'after-any'];

/** Reads a YAML or JSON step file. Keys that start with "x-" are free, to hold anchors. */
export function parseStepFile(text: string, file: string, problems: Problems): WrittenSteps {
  // Parsing up to the limit takes seconds. A few of these keys may be text inside a command.
  if ((text.match(COMMAND_KEY)?.length ?? 0) > 2 * LIMITS.steps) throw tooManySteps(file);
  const root = parseValue(text, file, problems);
  if (root.type !== 'map') {
    const repair =
      root.type === 'text' ? 'For one command a line, use --commands.' : 'Start it with "steps:".';
    problems.add(root.place, `a step file is a map with a list of steps. ${repair}`);
    return { steps: [] };
  }
  for (const entry of root.entries) {
    if (!TOP_KEYS.includes(entry.key) && !entry.key.startsWith('x-')) unknownKey(entry, TOP_KEYS, problems);
  }
  const [steps, defaults, vars] = TOP_KEYS.map(
    (key) => root.entries.find((entry) => entry.key === key)?.value,
  );
  const common = defaults
    ? optionsIn(entriesOf(defaults, 'defaults', problems), STEP_OPTIONS, [], problems)
    : [];
  const items = stepsIn(steps, root, problems);
  return {
    steps: items.flatMap((step) => readStep(step, common, problems)),
    vars: vars && readVars(vars, problems),
  };
}

function readVars(vars: Value, problems: Problems): RawOption[] {
  return entriesOf(vars, 'vars', problems).flatMap(({ key, place, value }) => {
    const texts = value.type === 'empty' ? [''] : scalarOf(value, key, problems);
    return texts.map((text) => ({ name: 'set', text: `${key}=${text}`, place: `${place}: vars` }));
  });
}

function stepsIn(steps: Value | undefined, root: Value, problems: Problems): Value[] {
  if (steps?.type === 'list' && steps.items.length > 0) return steps.items;
  if (steps?.type === 'map' || steps?.type === 'text') wrongType(steps, 'steps', 'a list', problems);
  else
    problems.add((steps ?? root).place, 'there are no steps. List them under "steps:", each with a command.');
  return [];
}

function readStep(step: Value, common: RawOption[], problems: Problems): WrittenStep[] {
  if (step.type !== 'map') {
    wrongType(step, 'a step', 'a map with a command', problems);
    return [];
  }
  const [name, command, after, afterAny] = STEP_KEYS.map(
    (key) => step.entries.find((entry) => entry.key === key && !isNull(entry.value))?.value,
  );
  const own = optionsIn(step.entries, STEP_OPTIONS, STEP_KEYS, problems);
  for (const text of name ? scalarOf(name, 'name', problems) : []) {
    own.push({ name: 'job-name', text, place: `${name?.place}: name` });
  }
  const words = readCommand(command, step.place, problems);
  const needs = [...readNeeds(after, 'after', problems), ...readNeeds(afterAny, 'after-any', problems)];
  return [{ place: step.place, command: words, defaults: common, options: own, after: needs }];
}

function readNeeds(value: Value | undefined, key: 'after' | 'after-any', problems: Problems): Need[] {
  return (value && value.type !== 'empty' ? itemsOf(value) : []).flatMap((item) =>
    scalarOf(item, key, problems).map((text) => ({ text, place: item.place, mayFail: key === 'after-any' })),
  );
}

function readCommand(command: Value | undefined, stepPlace: string, problems: Problems): string | string[] {
  if (command?.type === 'text' && command.text.trim()) return command.text;
  if (command?.type === 'list' && command.items.length > 0) {
    return command.items.flatMap((word) => scalarOf(word, 'each word of a command', problems));
  }
  if (command?.type === 'map')
    wrongType(command, 'command', 'a single line for the shell, or a list of words', problems);
  else problems.add(command?.place ?? stepPlace, 'the step has no command. Add "command: ./program".');
  return '';
}
