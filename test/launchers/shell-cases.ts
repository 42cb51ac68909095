import { expect } from 'vitest';

/** Each is judged against bash with pipefail, and with errexit too where it has several lines. */
const AS_STRICT_BASH = [
  'nosuch-program 2>/dev/null | cat >out',
  'seq 3 | cat >out',
  '(exit 3) | (exit 4) | cat',
  'false | cat && echo yes >out || echo no >out',
  'false | cat; echo $? >out',
  'false; echo $? | cat >out',
  'cd nosuch 2>/dev/null; echo one line goes on >out',
  'cd nosuch 2>/dev/null; echo one line goes on >out\n',
  'cd nosuch 2>/dev/null\necho wrong folder >out\n',
  'cd .\necho right folder >out\n',
  'false | cat\necho reached >out',
  'false | cat || true\n[ -e nosuch ] && exit 5\necho reached >out',
  '{ false; echo reached; } | cat >out\necho next >>out',
  'for n in 1 2; do\n  false | cat\n  echo $n\ndone | cat >out',
  'x=$(false | cat)\necho reached >out',
  'set +e\nfalse\necho $? >out\nfalse | cat',
  'set +e +o pipefail\nfalse\nfalse | cat\necho $? >out',
  'set +o pipefail; false | cat',
  'set -u\nseq 2 | cat >out\nshopt -o pipefail >>out',
  '(exit 3) | cat; echo ${PIPESTATUS[@]} >out',
  'cat <<END | tr a b >out\na | a $(echo a | cat)\nEND\necho "a | b" \'>(c)\' >>out # d | e',
  'case a in a|b) seq 2 | tail -1 >out;; esac; [[ a =~ a|b ]] && echo `seq 3 | tail -1` >>out',
  'f() { seq 2 | tail -1; }; export -f f; bash -c f >out',
  'echo $LINENO | cat >out\necho $LINENO é | cat >>out',
  "bash -c 'false | cat; false\necho $? >out'",
  'failing',
  'failing | cat\necho reached >out',
  'sleep 0.1 | sleep 0.1 & pid=$!; [[ $(jobs -p) != $pid ]] && echo last >out; wait',
  'echo first >out\nif then\n',
  'exit 141',
  'true | (exit 141)',
];

/** Each is judged against plain bash: a writer whose reader has left is no failure, and cuts nothing short. */
const AS_PLAIN_BASH = [
  'yes | head -1 >out',
  'yes | cat | head -1 >out && echo next >>out',
  'yes | head -1 >out\necho next >>out',
  'x=$(yes | head -1)\necho $x >out',
  'if yes | grep -q y; then echo found >out; fi',
  '! yes | grep -q y',
  'while echo y; do :; done | head -1 >out\necho next >>out',
  'first() { yes | head -1; }\nfirst >out\nfirst | cat >>out',
  'yes | head -1 >/dev/null &',
  'yes | (exit 3)',
];

/** Here bash itself would leave too early, so the code and the file are stated. */
const STATED: [script: string, code: number, out: string][] = [
  ['false | yes | head -1 >out', 1, 'y\n'],
  ['seq 3 | tee >(sleep 1.3; gzip | zcat >out) >/dev/null', 0, '1\n2\n3\n'],
  ['seq 2 > >(sleep 0.5; cat >out); exit 3', 3, '1\n2\n'],
  ['exec > >(sort >out)\nsleep 300 &\necho b\necho a', 0, 'a\nb\n'],
  ['sleep 300 <<<"" & seq 2 > >(sleep 0.5; cat >out)', 0, '1\n2\n'],
  ['seq 2 > >(sleep 0.5; cat >out) &', 0, '1\n2\n'],
  ['(sleep 100; echo late >out) & echo early >out', 0, 'early\n'],
];

/** The user's own shell has none of costep's options. */
const OWN_SHELL: [script: string, code: number, out: string][] = [
  ['false | cat\nfalse\nshopt -o pipefail errexit | grep -c off >out', 0, '2\n'],
  ['seq 2 | tee >(sleep 0.5; cat >out) >/dev/null; false | cat', 0, '1\n2\n'],
];

const options = (script) => (script.trim().includes('\n') ? '-eo pipefail' : '-o pipefail');
const CASES = [
  ...AS_STRICT_BASH.map((script) => ({ script, oracle: options(script) })),
  ...AS_PLAIN_BASH.map((script) => ({ script, oracle: '' })),
  ...STATED.map(([script, code, out]) => ({ script, stated: { code, out } })),
  ...OWN_SHELL.map(([script, code, out]) => ({ script, stated: { code, out }, isOwn: true })),
];

/**
 * Runs the cases, or one in `every` of them and all that are stated, as the steps of a file with `settings`.
 * `run` takes a script and its files, as `sh` does.
 */
export async function expectShellCases(run, settings = {}, every = 1) {
  const cases = CASES.filter(({ stated }, n) => stated || n % every === 0);
  const steps = cases.map(({ script, isOwn }, n) => ({
    ...{ name: `c${n}`, chdir: `ours/${n}`, mkdir: true, ...settings },
    command: isOwn ? ['bash', '-c', script] : script,
  }));
  const oracles = cases.map(({ oracle }, n) =>
    oracle === undefined
      ? ''
      : `mkdir -p bash/${n}; (cd bash/${n}; /bin/bash ${oracle} -c "$(<../../case-${n})"; echo $? >code) &>/dev/null\n`,
  );
  const ran = await run(
    `failing() { false | cat; }; export -f failing
     ${oracles.join('')}
     costep run -Q --verify=off -f steps.json; costep report --json >report.json`,
    {
      'steps.json': JSON.stringify({ steps }),
      ...Object.fromEntries(cases.map(({ script }, n) => [`case-${n}`, script])),
    },
  );
  const { folder } = ran;
  expect(folder.has('ours'), ran.err).toBe(true);
  const outIn = (where) => (folder.has(`${where}/out`) ? folder.read(`${where}/out`) : undefined);
  const rows = folder.json('report.json').steps;
  const codeOf = (n) => rows.find(({ name }) => name === `c${n}`).exit_code;
  expect(cases.map(({ script }, n) => ({ script, code: codeOf(n), out: outIn(`ours/${n}`) }))).toEqual(
    cases.map(({ script, stated }, n) => ({
      script,
      ...(stated ?? { code: Number(folder.read(`bash/${n}/code`)), out: outIn(`bash/${n}`) }),
    })),
  );
}
