import { type Figure, time } from './figure.ts';
import type { Shell } from './shell.ts';

const RUNS = 7;

/** It notes the moment at which it is ready, which comes at no fixed time after its start. */
const SERVER = `setTimeout(() => require('node:net').createServer((socket) => socket.destroy()).listen(process.argv[2], () => {
  require('node:fs').writeFileSync('ready', String(Date.now() / 1000));
  console.log('up');
}), 500 + 500 * Math.random());`;

/** From a service being ready on another node than costep's to its client's first instruction. */
export async function serviceReady(shell: Shell): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const ready of ['port', 'output:up']) {
    const said = await shell(
      `for ((n = 0; n < ${RUNS}; n++)); do
         costep run -Q --verify=off --service -J db -w n9 --ready ${ready} node server.cjs {db.port} --and bash -c 'date +%s.%N >began' >/dev/null
         echo $(<ready) $(<began)
       done`,
      { 'server.cjs': SERVER },
    );
    const moments = said
      .trim()
      .split('\n')
      .map((line) => line.split(' ').map(Number));
    const delays = moments.map(([up = 0, began = 0]) => began - up).sort((a, b) => a - b);
    const median = delays[Math.floor(RUNS / 2)] ?? Number.NaN;
    figures.push({
      work: `From a service being ready to its client's start, with \`--ready ${ready}\``,
      costep: time(median),
      baseline: '',
      result: `at most ${time(delays.at(-1) ?? Number.NaN)} in ${RUNS} runs`,
      goal: { target: 'within 0.3 s', isMet: median < 0.3 },
    });
  }
  return figures;
}
