// A campaign that is edited between its runs and while they go on, each of which may be cut. It has two oracles: at
// the end its files are a fresh run's, and a resume with no edit runs nothing.
import { readdirSync } from 'node:fs';
import fc from 'fast-check';
import { expect } from 'vitest';

/** The step that `$CUT` counts down to waits there: to be ended, or while the campaign is edited. */
const PAUSE = `echo >>$STARTS
if [[ $SIGNAL ]] && (($(wc -l <$STARTS) == CUT)); then
  touch $STARTS.cut; [[ $SIGNAL == EDIT ]] || exec sleep 60; until [[ -e $STARTS.go ]]; do sleep 0.02; done
fi`;

/** Prints its value, and what the steps before it wrote. It notes its start in the log that it is given. */
const stepOf = (version) => `#!/bin/bash
printf 'program ${version} value %s of' "$1"; echo $COSTEP_STEP >>$2; shift 2
${PAUSE}
for need; do printf ' (%s)' "$(cat $need)"; done; echo`;

/** Goes on from any state that it finds. In a new folder it first fails, with half a result. */
const SOLVER = `#!/bin/bash
[[ -e tried ]] || { touch tried; echo half | tee result; exit 3; }
[[ -e state ]] || cat in ../../stated >state
${PAUSE}
cp state result; echo done`;

const [value, position] = [fc.integer({ min: 1, max: 2 }), fc.nat(20)];
const edit = fc.record({
  list: fc.constantFrom('steps', 'steps', 'rows', 'lines', 'solvers', 'files'),
  how: fc.constantFrom('value', 'value', 'remove', 'restore', 'restore', 'move', 'rename', 'link'),
  at: position,
  other: position,
});
const round = fc.record({
  edits: fc.array(edit, { minLength: 2, maxLength: 5 }),
  signal: fc.constantFrom('', 'EDIT', 'TERM', 'KILL'),
  cut: fc.integer({ min: 1, max: 4 }),
  resumes: fc.constantFrom(true, true, true, false),
});
export const editedCampaigns = fc.record({
  values: fc.array(value, { minLength: 16, maxLength: 16 }),
  rounds: fc.array(round, { minLength: 5, maxLength: 5 }),
  packs: fc.boolean(),
  checkpoint: fc.constantFrom('state', undefined),
});

function apply(lists, { list, how, at, other }) {
  const items = lists[list];
  const item = items[at % items.length];
  if (how === 'value' || list === 'files') item.value = 3 - item.value;
  if (how === 'remove' && items.filter(({ isOut }) => !isOut).length > 1) item.isOut = true;
  if (how === 'restore') (items.find(({ isOut }) => isOut) ?? item).isOut = false;
  if (how === 'move') items.splice(other % items.length, 0, ...items.splice(at % items.length, 1));
  if (how === 'rename') item.isRenamed = !item.isRenamed;
  if (how === 'link') item.need = other % 5;
}

function filesOf({ steps, rows, lines, solvers, files: [program, named, stated] }, checkpoint) {
  const present = (items) => items.filter(({ isOut }) => !isOut);
  const nameOf = ({ id, isRenamed }) => `${isRenamed ? 'other' : 'step'}${id}`;
  const tableOf = (items) =>
    ['name,id,value', ...present(items).map(({ id, value }) => `r${id},${id},${value}`), ''].join('\n');
  const written = present(steps).map((step) => {
    const needs = present(steps).filter(({ id }) => id === step.need && id < step.id);
    const command = ['./step', String(step.value), 'log', ...needs.map(({ id }) => `out/${id}`)];
    return { name: nameOf(step), after: needs.map(nameOf), command, output: `out/${step.id}` };
  });
  // The gather's own command stays the same, whichever rows there are.
  const gather = './step 0 log $(tail -n +2 rows.csv | cut -d, -f2 | sort | sed s,^,out/,)';
  written.push(
    { name: 'row-{name}', table: 'rows.csv', command: './step {value} log named >out/{id}' },
    { name: 'gather', after: ['row-*'], command: gather, output: 'out/gather' },
    {
      ...{
        name: 'solver-{name}',
        table: 'solvers.csv',
        command: ['../../solver'],
        retries: 1,
        checkpoint,
        output: 'out',
      },
      ...{ mkdir: true, chdir: 'out/{id}', template: 'in', writes: 'result', reads: '../../stated' },
    },
  );
  return {
    ...{ step: stepOf(program.value), named: `${named.value}\n`, stated: `${stated.value}\n` },
    'steps.json': JSON.stringify({ steps: written }),
    'rows.csv': tableOf(rows),
    'solvers.csv': tableOf(solvers),
    list: present(lines)
      .map((line) => `./step ${line.value} log\n`)
      .join(''),
  };
}

/**
 * The files and the script that play a campaign in the folder `edited`, and its last version in `fresh`. `submit`
 * is the command that sends each run as jobs, if it is not to run here.
 */
export function play({ values, rounds, packs, checkpoint }, submit = undefined) {
  const items = values.map((value, id) => ({ id, value, need: id - 1 }));
  const lists = {
    ...{ steps: items.slice(0, 5), rows: items.slice(5, 8), lines: items.slice(8, 11) },
    ...{ solvers: items.slice(11, 13), files: items.slice(13) },
  };
  const files = { 'common/solver': SOLVER, 'common/in': '{value}\n' };
  const flags = `-Q --verify off --grace 1s ${packs ? '--pack' : ''}`;
  const script = [
    `costep() { ${submit ? `command ${submit} -- "\${@:2}" >array` : 'exec costep "$@"'}; }
     cut_short() { ${submit ? 'scancel $(<array); until [[ ! $(squeue -h -j $(<array)) ]]; do sleep 0.1; done' : 'kill -$SIGNAL $1'}; }
     install() { for file in ../version-$1/*; do cmp -s $file \${file##*/} || { cp $file new; mv new \${file##*/}; }; done; }
     run() {
       rm -f starts*; STARTS=$PWD/starts costep run ${flags} "$@" & local first=$!
       until [[ -e starts.cut ]] || ! kill -0 $first 2>/dev/null; do sleep 0.02; done
       if [[ -e starts.cut && $SIGNAL == EDIT ]]; then
         install $NEXT; SIGNAL= STARTS=$PWD/later costep run ${flags} --resume "$@" & sleep 0.5; touch starts.go; wait $!
       elif [[ -e starts.cut ]]; then cut_short $first; fi
       wait $first
     }
     both() { run "$@" -f steps.json; code=$?; run "$@" --commands list -o 'out/%x' && return $code; }
     mkdir -p {edited,fresh}/out; cp common/* edited; cp common/* fresh; cd edited`,
  ];
  const all = [{ edits: [], signal: '' }, ...rounds];
  for (const [number, { edits, signal, cut, resumes }] of all.entries()) {
    // A file that changes under a step which only names it is taken for that step's own.
    const isUnderWay = all[number - 1]?.signal === 'EDIT';
    for (const one of edits) if (!isUnderWay || one.list !== 'files' || one.at % 3 !== 1) apply(lists, one);
    for (const [name, text] of Object.entries(filesOf(lists, checkpoint)))
      files[`version-${number}/${name}`] = text;
    const next = Math.min(number + 1, rounds.length);
    script.push(
      `install ${number}; NEXT=${next} SIGNAL=${signal} CUT=${cut} both ${resumes ? '--resume' : ''}`,
    );
  }
  script.push(
    'both --resume || exit; cp log ../log-then; touch step solver in named stated log out/*; both --resume || exit',
    `cp log ../log-now; cd ../fresh; install ${rounds.length}; both`,
  );
  return { files, script: script.join('\n') };
}

export function expectFreshFiles({ code, err, folder }) {
  expect(code, err).toBe(0);
  const names = readdirSync(`${folder.path}/fresh/out`, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !entry.parentPath.includes('.costep-replaced'))
    .map(({ parentPath, name }) => `${parentPath}/${name}`.slice(`${folder.path}/fresh/`.length));
  expect(names).toContain('out/gather');
  const contents = (version) =>
    Object.fromEntries(names.map((name) => [name, folder.read(`${version}/${name}`)]));
  expect(contents('edited'), err).toEqual(contents('fresh'));
  expect(folder.read('log-now'), err).toBe(folder.read('log-then'));
}
