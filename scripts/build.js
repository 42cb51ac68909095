// Bundles the CLI into one file: cluster file systems are slow at the thousands of look-ups that node_modules costs.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { licencesOf } from './licences.js';

const { metafile } = await build({
  entryPoints: ['src/cli/start.ts'],
  outfile: 'dist/costep.cjs',
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  // A single executable takes only CommonJS, which also starts faster.
  format: 'cjs',
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: 'none',
  loader: { '.sh': 'text' },
  // yaml's entry point for Node.js prints every token when a user has LOG_TOKENS or LOG_STREAM set.
  alias: { yaml: './node_modules/yaml/browser/index.js', 'string-width': './scripts/string-width.cjs' },
  // cosmiconfig only finds the settings' file, so the packages that its loaders would require are never called.
  external: ['typescript', 'import-fresh', 'js-yaml', 'parse-json'],
  define: { 'import.meta.url': 'importMetaUrl' },
  banner: { js: "'use strict';const importMetaUrl=require('node:url').pathToFileURL(__filename).href;" },
  metafile: true,
  logLevel: 'warning',
});
writeFileSync('dist/THIRD-PARTY-LICENSES.txt', licencesOf(Object.keys(metafile.inputs)));
rmSync('dist/costep.cache', { force: true });
execFileSync(process.execPath, ['scripts/warm.cjs'], { env: { PATH: '/usr/bin:/bin' }, stdio: 'ignore' });
