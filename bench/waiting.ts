import type { Figure } from './figure.ts';
import type { Shell } from './shell.ts';

const SECONDS = 60;
/** Logs each call of a Slurm command, and makes it. */
const COUNTER = '#!/bin/sh\necho "$0" >>"$BENCH_CALLS"\nexec /usr/bin/"${0##*/}" "$@"\n';

/** Two silent steps run and a third waits. A look for stalls every 10 s is far more than the default asks. */
export async function waiting(shell: Shell): Promise<Figure[]> {
  const cases = { 'by default': '', 'with `--stall 40s`': '--stall 40s' };
  const files = Object.fromEntries(
    ['srun', 'scontrol', 'sacct', 'squeue', 'scancel', 'sstat'].map((name) => [`counted/${name}`, COUNTER]),
  );
  const figures: Figure[] = [];
  for (const [how, flags] of Object.entries(cases)) {
    const said = await shell(
      `export BENCH_CALLS=$PWD/calls PATH=$PWD/counted:$PATH
       costep run --each i=1..3 -n6 ${flags} sleep 300 2>/dev/null & sleep 3
       ticks() { awk '{ print $14 + $15 + $16 + $17 }' /proc/$!/stat; }
       before=$(ticks); : >calls; sleep ${SECONDS}
       echo $(($(ticks) - before)) $(getconf CLK_TCK) $(wc -l <calls); kill $!; wait`,
      files,
    );
    const [ticks = Number.NaN, perSecond = Number.NaN, calls] = said.split(' ').map(Number);
    const percent = (100 * ticks) / perSecond / SECONDS;
    figures.push({
      work: `A minute of waiting for long steps, ${how}`,
      costep: `${percent.toFixed(2)}% of a core`,
      baseline: '',
      result: `${calls} Slurm ${calls === 1 ? 'call' : 'calls'}`,
      goal: { target: 'under 1%', isMet: percent < 1 },
    });
  }
  return figures;
}
