// Builds dist/costep: this machine's Node.js with the bundle inside, for clusters that have no Node.js.
import { chmodSync, copyFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { execaSync } from 'execa';
import { unusualLibraries } from './node-libraries.js';

const [target = 'dist/costep'] = process.argv.slice(2);
const [config, blob] = [`${target}.sea.json`, `${target}.sea.blob`];
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';

// Node.js 25 needs libatomic, and Debian's and conda-forge's builds are only a front for libnode.
const libraries = unusualLibraries(execaSync('ldd', [process.execPath], { reject: false }).stdout ?? '');
if (libraries.length > 0) {
  console.error(
    `${process.execPath} (${process.version}) needs ${libraries.join(', ')}, which a cluster may lack, so the executable might not start there. Put Node.js 22 or 24 LTS from nodejs.org first on PATH.`,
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
