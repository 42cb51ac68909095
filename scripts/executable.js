// Builds dist/costep: this machine's Node.js with the bundle inside, for clusters that have no Node.js.
import { chmodSync, copyFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { execaSync } from 'execa';

const [target = 'dist/costep'] = process.argv.slice(2);
const [config, blob] = [`${target}.sea.json`, `${target}.sea.blob`];
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';

if (Reflect.get(process.config.variables, 'node_shared')) {
  console.error(
    `${process.execPath} is only a front for libnode.so, so it cannot become one file. Put a Node.js from nodejs.org first on PATH.`,
  );
  process.exit(1);
}
writeFileSync(
  config,
  JSON.stringify({
    main: 'dist/costep.cjs',
    output: blob,
    disableExperimentalSEAWarning: true,
    useCodeCache: true,
  }),
);
execaSync(process.execPath, ['--experimental-sea-config', config]);
rmSync(target, { force: true });
copyFileSync(process.execPath, target);
chmodSync(target, 0o755);
execaSync('postject', [target, 'NODE_SEA_BLOB', blob, '--sentinel-fuse', FUSE], { preferLocal: true });
for (const path of [config, blob]) rmSync(path);
console.log(`Built ${target}: ${execaSync(resolve(target), ['--version']).stdout}`);
