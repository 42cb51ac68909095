// Runs one of the project's TypeScript tools, which Node.js 20 cannot do by itself.
import { resolve } from 'node:path';
import { build } from 'esbuild';

const [entry = ''] = process.argv.splice(2, 1);
const outfile = resolve('dist', `${entry.replace(/\W/g, '-')}.mjs`);
await build({
  entryPoints: [entry],
  outfile,
  bundle: true,
  platform: 'node',
  format: 'esm',
  loader: { '.sh': 'text' },
  packages: 'external',
});
await import(outfile);
