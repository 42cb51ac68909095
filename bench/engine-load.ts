// Drives the engine with the real clock and ledger and the fake launcher, and prints what it measured as JSON.
// Usage: engine-load.ts LEDGER_FOLDER stream STEPS | engine-load.ts LEDGER_FOLDER plain|reserved|timed RUNNING
import { join } from 'node:path';
import { range } from '../src/base/lists.ts';
import { systemClock as clock } from '../src/base/timers.ts';
import { Engine } from '../src/engine/engine.ts';
import type { Emit } from '../src/engine/events.ts';
import type { Ports } from '../src/engine/ports.ts';
import { JobLedger } from '../src/ledger/ledger.ts';
import { FakeAttempt } from '../test/engine/fakes/launcher.ts';
import { FakeSite } from '../test/engine/fakes/site.ts';
import { nodeSetOf, shapeOf, stepOf } from '../test/engine/fakes/steps.ts';

const CPUS_A_NODE = 16;
const WARM_UP_TURNS = 3000;
const TIMED_TURNS = 3000;
const STREAM_NODES = 64;
/** As `--stream` has it. */
const MOST_QUEUED = 1000;

const [folder = '', kind = '', size = ''] = process.argv.slice(2);
const result = await (kind === 'stream' ? stream(Number(size)) : turnOver(Number(size)));
console.log(JSON.stringify({ ...result, peakBytes: process.resourceUsage().maxRSS * 1024 }));
process.exit();

/** Keeps `count` steps running, and times a turn: one of them ends, and the engine starts the next in its room. */
async function turnOver(count: number): Promise<{ seconds: number }> {
  const running: FakeAttempt[] = [];
  let launched = () => {};
  const engine = engineOn(count / CPUS_A_NODE, (assignment, emit) => {
    const attempt = new FakeAttempt(assignment, {}, clock, emit);
    running.push(attempt);
    launched();
    return attempt;
  });
  const narrow = shapeOf({ gpusPerRank: 1 });
  const steps = range(count + WARM_UP_TURNS + TIMED_TURNS + MOST_QUEUED).map((index) => {
    // The first step outlasts all, so the others may backfill behind one that needs every node.
    const shape = kind !== 'plain' && index === count ? shapeOf({ ranks: count }) : narrow;
    const estimate = index === 0 ? 1e6 : 1000 + (index % 100);
    return stepOf(index, `s${index}`, shape, kind === 'timed' ? { estimate } : {});
  });
  const nextLaunch = () =>
    new Promise<void>((done) => {
      launched = done;
    });
  engine.submit(steps);
  void engine.run();
  while (running.length < count) await nextLaunch();
  let from = 0;
  for (let turn = 0; turn < WARM_UP_TURNS + TIMED_TURNS; turn++) {
    if (turn === WARM_UP_TURNS) from = cpuSeconds();
    const [ending] = running.splice(1 + ((turn * 7919) % (count - 1)), 1);
    ending?.end(0);
    await nextLaunch();
  }
  return { seconds: (cpuSeconds() - from) / TIMED_TURNS };
}

/** Submits steps that take no time one by one, as fast as the engine takes them. */
async function stream(count: number): Promise<{ seconds: number }> {
  const shape = shapeOf();
  let submitted = 0;
  const feed = () => {
    for (; submitted < count && engine.queued < MOST_QUEUED; submitted++)
      engine.submit([stepOf(submitted, `s${submitted}`, shape)]);
    if (submitted === count) engine.seal();
  };
  const engine: Engine = engineOn(
    STREAM_NODES,
    (assignment, emit) => new FakeAttempt(assignment, { seconds: 0 }, clock, emit),
    ({ type }) => type === 'ended' && feed(),
  );
  const from = cpuSeconds();
  feed();
  if ((await engine.run()) !== 0) throw new Error('a step failed');
  return { seconds: cpuSeconds() - from };
}

function engineOn(nodes: number, launch: Ports['launch'], emit: Emit = () => {}): Engine {
  const ports = { clock, launch, ledger: new JobLedger(join(folder, 'job')), site: new FakeSite(clock) };
  return new Engine(nodeSetOf(nodes, CPUS_A_NODE), { claimPrefix: 'bench', grace: 0 }, ports, emit);
}

/** The engine never waits here, and unlike the clock this leaves out what else the machine does. */
function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}
