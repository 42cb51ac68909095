// Builds dist/costep: this machine's Node.js with the bundle inside, for clusters that have no Node.js.
import {
  appendFileSync,
  chmodSync,
  copyFileSync,
  mkdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { execaSync } from 'execa';
import { librariesIn } from './node-libraries.js';

const [target = 'dist/costep'] = process.argv.slice(2);
const [config, blob] = [`${target}.sea.json`, `${target}.sea.blob`];
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';

const ldd = execaSync('ldd', [process.execPath], { reject: false }).stdout ?? '';
const { own, unusual } = librariesIn(ldd, dirname(dirname(process.execPath)));
if (unusual.length > 0) {
  console.error(
    `${process.execPath} (${process.version}) needs ${unusual.join(', ')}, which a cluster may lack, so the executable might not start there. Put Node.js 24 from nodejs.org, or conda-forge's nodejs, first on PATH.`,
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
const libraries = join(dirname(target), 'lib');
for (const path of own) carry(path);
execaSync('postject', [target, 'NODE_SEA_BLOB', blob, '--sentinel-fuse', FUSE], { preferLocal: true });
for (const path of [config, blob]) rmSync(path);
const built = own.length > 0 ? `${target}, which needs ${libraries} beside it` : target;
console.log(`Built ${built}: ${execaSync(resolve(target), ['--version']).stdout}`);

/**
 * conda-forge's node is only a front for libnode, and also looks for its libraries in lib/ beside itself.
 * The fuse that makes Node.js run the bundle is then in libnode, while postject wants one in the front.
 * @param {string} library
 */
function carry(library) {
  const bytes = readFileSync(library);
  const fuse = bytes.indexOf(`${FUSE}:0`);
  if (fuse >= 0) {
    bytes.write(`${FUSE}:1`, fuse);
    appendFileSync(target, `${FUSE}:0`);
  }
  mkdirSync(libraries, { recursive: true });
  writeFileSync(join(libraries, basename(library)), bytes);
}
