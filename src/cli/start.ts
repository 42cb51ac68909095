import { leaveTerminalAlone } from '../process/terminal.ts';

// Node.js opens its debugger on SIGUSR1, Slurm's usual warning of a time limit, unless a handler is there first.
for (const signal of ['SIGUSR1', 'SIGUSR2']) process.on(signal, () => {});
// A reader that has left is no fault of a command that only prints. A run notices it by itself.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
process.on('exit', leaveTerminalAlone);

void import('./main.ts').then(async ({ main, reportBug }) => {
  process.on('uncaughtException', (error) => process.exit(reportBug(error)));
  const code = await main(process.argv.slice(2));
  // Something may still hold the event loop open, such as a hung nvidia-smi, so costep leaves once its output has.
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))),
  );
  process.exit(code);
});
