// Bundles the CLI into one file: cluster file systems are slow at the thousands of look-ups that node_modules costs.
import { writeFileSync } from 'node:fs';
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
  // cosmiconfig's loaders. costep finds files with it, and reads them itself as data.
  external: ['typescript', 'js-yaml', 'parse-json', 'import-fresh'],
  define: { 'import.meta.url': 'importMetaUrl' },
  banner: { js: "'use strict';const importMetaUrl=require('node:url').pathToFileURL(__filename).href;" },
  metafile: true,
  logLevel: 'warning',
});
writeFileSync('dist/THIRD-PARTY-LICENSES.txt', licencesOf(Object.keys(metafile.inputs)));
