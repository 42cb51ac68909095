// Preloaded into costep, it notes the peak of its resident memory, in KiB, and the seconds of CPU that it used.
const { appendFileSync, readFileSync } = require('node:fs');

process.on('exit', () => {
  const [, peak] = /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8')) ?? [];
  appendFileSync(process.env.BENCH_PEAKS ?? '/dev/null', `${peak}\n`);
  const { user, system } = process.cpuUsage();
  appendFileSync(process.env.BENCH_CPU ?? '/dev/null', `${(user + system) / 1e6}\n`);
});
