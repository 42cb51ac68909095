import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

/** Installs the build tools, unless they are there. The flags undo what an outer `npm install -g` passes down. */
export function installTools() {
  if (existsSync('node_modules/.package-lock.json') && existsSync('node_modules/esbuild')) return;
  const flags = [
    '--global=false',
    '--location=project',
    '--prefix=.',
    '--ignore-scripts',
    '--include=dev',
    '--dry-run=false',
    '--no-audit',
    '--no-fund',
  ];
  execFileSync('npm', ['ci', ...flags], { stdio: ['ignore', 2, 2] });
}
