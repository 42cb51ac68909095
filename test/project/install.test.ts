import { execa } from 'execa';
import { expect, test } from 'vitest';
import { scratch } from '../rig/local.ts';
import { PROJECT } from '../rig/project.ts';

/** As from a user's shell: npm has its own settings, but none of those that `npm test` hands down. */
const env = Object.fromEntries(
  Object.entries(process.env)
    .filter(
      ([name]) => !/^npm_(?!config_(registry|cache|userconfig)$)|^(NODE_ENV|INIT_CWD|VITEST.*)$/.test(name),
    )
    .map(([name, value]) => [name, name === 'PATH' ? value.replace(/[^:]*node_modules[^:]*:/g, '') : value]),
);

/** Runs a script beside `source`, a repository with the project's files and nothing installed or built. */
async function besideFreshClone(script) {
  const clone = `mkdir source
    git -C "$0" ls-files -z --cached --others --exclude-standard | tar -C "$0" --null --ignore-failed-read -T - -c | tar -C source -x
    (cd source && git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test)
    export COSTEP_LOCAL=true npm_config_prefer_offline=true npm_config_audit=false npm_config_fund=false`;
  const options = { cwd: scratch().path, env, extendEnv: false, stdin: 'ignore', all: true };
  return (await execa('bash', ['--norc', '-ec', `${clone}\n${script}`, PROJECT], options)).all;
}

/** Each of these loads another part of the bundle. Outside a job, the shim hands its line to the real srun. */
const USE = `rm -rf source; export PATH=$PWD/prefix/bin:$PATH XDG_CACHE_HOME=$PWD/cache
  mkdir slurm; printf '#!/bin/sh\\necho real srun "$@"' >slurm/srun; chmod +x slurm/srun
  printf 'word\\none\\ntwo\\n' >words.csv
  echo 'steps: [{ table: words.csv, each-file: "file=*.csv", command: "echo {word} {file}" }]' >steps.yaml
  costep run -O --pack -f steps.yaml; costep report --csv; costep run --help
  PATH=$PWD/slurm:$PATH; eval "$(costep shim)"; command -v srun; srun -n2 app`;

const WORKS =
  /] one words\.csv.*The plan held.*,one,.*succeeded.*Most used.*cache\/costep\/\S+\/srun\nreal srun -n2 app$/s;

const HAS_MANUAL = 'test -s prefix/share/man/man1/costep.1';

test('a packed tarball installs a working costep, with no network', async () => {
  const said = await besideFreshClone(
    `(cd source && npm pack --pack-destination ..)
     npm install -g --offline --cache empty --prefix prefix ./costep-*.tgz; ${HAS_MANUAL}; ${USE}`,
  );
  expect(said).toMatch(WORKS);
});

test('so does a git URL', async () => {
  const said = await besideFreshClone(
    `npm install -g --prefix prefix "git+file://$PWD/source"; ${HAS_MANUAL}; ${USE}`,
  );
  expect(said).toMatch(WORKS);
});

test('the demo sets itself up; then the tests run, and the single executable needs no node', async () => {
  const said = await besideFreshClone(
    `(cd source; npm run demo; git status --short; echo =====; npm test -- test/base/units.test.ts; npm run executable)
     install -D source/dist/costep prefix/bin/costep; [ ! -d source/dist/lib ] || cp -r source/dist/lib prefix/bin
     install /bin/false prefix/bin/node; ${USE}`,
  );
  expect(said).toMatch(/n2 +AABB +AABB[\s\S]*This machine: overlapped[\s\S]*Record: .*\n=====/);
  expect(said).toMatch(WORKS);
});
