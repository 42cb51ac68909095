// npm runs this to pack the project, and in the temporary clone of `npm install -g git+URL`.
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join, sep } from 'node:path';

await import('./ready.js');

// npm 11 first installs the clone with the outer command's --global, which links the clone into the prefix.
// It then runs this script a second time, and would unpack through that link into a folder that it deletes.
const { npm_config_global_prefix: prefix, _PACOTE_NO_PREPARE_: isFirstRun } = process.env;
const link = join(prefix ?? '', 'lib', 'node_modules', 'costep');
const isTemporaryClone = process.cwd().includes(`${sep}_cacache${sep}tmp${sep}`);
if (prefix && !isFirstRun && isTemporaryClone && existsSync(link)) {
  if (lstatSync(link).isSymbolicLink() && realpathSync(link) === realpathSync('.')) {
    unlinkSync(link);
    mkdirSync(link);
  }
}
