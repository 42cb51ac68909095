// A campaign that is edited between its runs, each of which may be cut. A fresh run of the last version is the oracle.
import { readdirSync } from 'node:fs';
import fc from 'fast-check';
import { expect } from 'vitest';

/** Prints its value and what the steps before it wrote. The step that `$CUT` counts down to ends costep half way. */
const STEP = `#!/bin/bash
printf 'value %s of' "$1"; shift
if [[ $SIGNAL ]] && echo >>starts && (($(wc -l <starts) == CUT)); then touch cut; exec sleep 60; fi
for need; do printf ' (%s)' "$(cat out/$need)"; done; echo`;

const [value, position] = [fc.integer({ min: 1, max: 2 }), fc.nat(20)];
const edit = fc.record({
  list: fc.constantFrom('steps', 'steps', 'rows', 'lines'),
  how: fc.constantFrom('value', 'value', 'remove', 'restore', 'restore', 'move', 'rename', 'link'),
  at: position,
  other: position,
});
const round = fc.record({
  edits: fc.array(edit, { minLength: 2, maxLength: 5 }),
  signal: fc.constantFrom('', '', 'TERM', 'KILL'),
  cut: fc.integer({ min: 1, max: 4 }),
  resumes: fc.constantFrom(true, true, true, false),
});
export const editedCampaigns = fc.record({
  values: fc.array(value, { minLength: 11, maxLength: 11 }),
  rounds: fc.array(round, { minLength: 5, maxLength: 5 }),
  packs: fc.boolean(),
});

function apply(lists, { list, how, at, other }) {
  const items = lists[list];
  const item = items[at % items.length];
  if (how === 'value') item.value = 3 - item.value;
  if (how === 'remove' && items.filter(({ isOut }) => !isOut).length > 1) item.isOut = true;
  if (how === 'restore') (items.find(({ isOut }) => isOut) ?? item).isOut = false;
  if (how === 'move') items.splice(other % items.length, 0, ...items.splice(at % items.length, 1));
  if (how === 'rename') item.isRenamed = !item.isRenamed;
  if (how === 'link') item.need = other % 5;
}

function filesOf({ steps, rows, lines }) {
  const present = (items) => items.filter(({ isOut }) => !isOut);
  const nameOf = ({ id, isRenamed }) => `${isRenamed ? 'other' : 'step'}${id}`;
  const written = present(steps).map((step) => {
    const needs = present(steps).filter(({ id }) => id === step.need && id < step.id);
    const command = ['./step', String(step.value), ...needs.map(({ id }) => String(id))];
    return { name: nameOf(step), after: needs.map(nameOf), command, output: `out/${step.id}` };
  });
  // The gather's own command stays the same, whichever rows there are.
  const gather = './step 0 $(tail -n +2 rows.csv | cut -d, -f2 | sort)';
  written.push(
    { name: 'row-{name}', table: 'rows.csv', command: './step {value} >out/{id}' },
    { name: 'gather', after: ['row-*'], command: gather, output: 'out/gather' },
  );
  return {
    'steps.json': JSON.stringify({ steps: written }),
    'rows.csv': [
      'name,id,value',
      ...present(rows).map((row) => `r${row.id},${row.id},${row.value}`),
      '',
    ].join('\n'),
    list: present(lines)
      .map((line) => `./step ${line.value} >out/${line.id}-${line.value}\n`)
      .join(''),
  };
}

/** The files and the script that play a campaign in the folder `edited`, and its last version in `fresh`. */
export function play({ values, rounds, packs }) {
  const items = values.map((value, id) => ({ id, value, need: id - 1 }));
  const lists = { steps: items.slice(0, 5), rows: items.slice(5, 8), lines: items.slice(8) };
  const files = { step: STEP };
  const flags = `-Q --verify off --grace 1s ${packs ? '--pack' : ''}`;
  const script = [
    `run() { rm -f starts cut; costep run ${flags} "$@" &
       until [[ -e cut ]] || ! kill -0 $! 2>/dev/null; do sleep 0.02; done; [[ -e cut ]] && kill -$SIGNAL $!; wait $!; }`,
    'both() { run "$@" -f steps.json; code=$?; run "$@" --commands list && return $code; }',
    'mkdir -p {edited,fresh}/out; cp step edited; cp step fresh; cd edited',
  ];
  for (const [number, { edits, signal, cut, resumes }] of [{ edits: [], signal: '' }, ...rounds].entries()) {
    for (const one of edits) apply(lists, one);
    for (const [name, text] of Object.entries(filesOf(lists))) files[`version-${number}/${name}`] = text;
    script.push(`cp ../version-${number}/* .; SIGNAL=${signal} CUT=${cut} both ${resumes ? '--resume' : ''}`);
  }
  script.push(`both --resume || exit; cd ../fresh; cp ../version-${rounds.length}/* .; both`);
  return { files, script: script.join('\n') };
}

export function expectFreshFiles(ran) {
  expect(ran.code, ran.err).toBe(0);
  const names = readdirSync(`${ran.folder.path}/fresh/out`);
  expect(names).toContain('gather');
  const contents = (folder) =>
    Object.fromEntries(names.map((name) => [name, ran.folder.read(`${folder}/out/${name}`)]));
  expect(contents('edited'), ran.err).toEqual(contents('fresh'));
}
