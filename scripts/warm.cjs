// Runs two commands, and saves the code that V8 compiled for them. bin/costep.cjs starts from it.
const { mkdtempSync, rmSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { load } = require('../bin/load.cjs');

const folder = mkdtempSync(join(tmpdir(), 'costep-warm-'));
process.chdir(folder);
Object.assign(process.env, { HOME: folder, COSTEP_STATE_DIR: folder });
const commands = [
  ['plan', '--allocation', 'n[1-2]', '--node-gpus', '1', '-n2', '--gpus-per-task=1', 'true'],
  ['run', '--local', 'true', '--and', 'true'],
];

const { run, saveCache } = load();
const { exit } = process;
const next = () => {
  const words = commands.shift();
  if (words) {
    process.argv.splice(2, Infinity, ...words);
    return run();
  }
  saveCache();
  rmSync(folder, { recursive: true });
  exit(0);
};
Object.assign(process, { exit: next });
next();
