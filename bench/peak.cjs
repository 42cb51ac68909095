// Preloaded into costep, it notes the peak of its resident memory, in KiB.
const { appendFileSync, readFileSync } = require('node:fs');

process.on('exit', () => {
  const [, peak] = /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8')) ?? [];
  appendFileSync(process.env.BENCH_PEAKS ?? '/dev/null', `${peak}\n`);
});
