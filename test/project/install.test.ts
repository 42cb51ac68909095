import { execa } from 'execa';
import { expect, test } from 'vitest';
import { scratch } from '../rig/local.ts';
import { PROJECT } from '../rig/project.ts';

/** As from a user's shell: npm has its own settings, but none of those that `npm test` hands down. */
const env = Object.fromEntries(
  Object.entries(process.env)
    .filter(([name]) => !/^npm_(?!config_(registry|cache|userconfig)$)|^(NODE_ENV|INIT_CWD)$/.test(name))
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

const USE = `rm -rf source; test -s prefix/share/man/man1/costep.1
  prefix/bin/costep run -O echo one --and -O echo two`;

test('a packed tarball installs a working costep', async () => {
  const said = await besideFreshClone(
    `(cd source && npm pack --pack-destination ..); npm install -g --prefix prefix ./costep-*.tgz; ${USE}`,
  );
  expect(said).toMatch(/\[echo-1] one[\s\S]*The plan held/);
});

test('so does a git URL', async () => {
  const said = await besideFreshClone(`npm install -g --prefix prefix "git+file://$PWD/source"; ${USE}`);
  expect(said).toMatch(/\[echo-1] one[\s\S]*The plan held/);
});

test('the demo sets itself up, and shows a plan and a verdict', async () => {
  const said = await besideFreshClone('cd source; npm run demo; git status --short');
  expect(said).toMatch(/n2 +AABB +AABB[\s\S]*This machine: overlapped[\s\S]*Record: .*$/);
});
