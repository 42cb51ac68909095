import { rmSync } from 'node:fs';
import { batched } from '../../base/batch.ts';
import { groupBy } from '../../base/lists.ts';
import { quote } from '../../base/shell.ts';
import type { AttemptEvent, AttemptHandle, Signal } from '../../engine/ports.ts';
import type { Probe } from '../../probe/probe.ts';
import type { RankFailure } from '../../slurm/messages.ts';
import { blame } from '../blame.ts';
import type { RunContext, RunSpec, Starter } from '../launcher.ts';
import { heldGpuWarner } from '../local/gpus.ts';
import { Ranks, type Wiring } from '../ranks.ts';
import type { RankReport } from '../reports.ts';
import { mpirunLaunch } from './command.ts';
import { mapsItself } from './own-layout.ts';
import { killMpirun } from './ranks.ts';
import { Scratch } from './scratch.ts';

/** mpirun gets this long to end a run by itself after a rank has failed, with its own explanation. */
const PATIENCE_SECONDS = 2;
const WIRING: Wiring = { stdio: ['fifo', 'fifo'], cost: { files: 4, processes: 12 } };

interface Delivery {
  host: string;
  pid: number;
  signal: Signal;
}

export function mpirunStarter(context: RunContext): Starter {
  const scratch = new Scratch(context);
  const warn = heldGpuWarner(context);
  const deliver = batched((deliveries: Delivery[]) => signalRanks(deliveries, context.probe));
  return {
    start(spec, emit) {
      warn(spec);
      return start(spec, scratch.folderFor(spec), context, deliver, emit);
    },
    close: () => scratch.remove(),
  };
}

function start(
  spec: RunSpec,
  scratch: string,
  context: RunContext,
  deliver: (delivery: Delivery) => Promise<ReadonlyMap<string, unknown>>,
  emit: (event: AttemptEvent) => void,
): AttemptHandle {
  const { step, placement } = spec;
  const ranks = new Ranks(spec, mpirunLaunch(spec, scratch), context, emit);
  ranks.start(WIRING);
  ranks.listen(ranks.children[0]?.streams[2], 'err');

  const failures: RankFailure[] = [];
  const sent: Signal[] = [];
  const unfinishedCode = step.options['unfinished-code'];
  const hosts = [...placement.hosts];
  const send = async ({ rank, pid }: { rank: number; pid: number }, signal: Signal) => {
    const host = hosts[rank] ?? '';
    const unreached = await deliver({ host, pid, signal });
    if (unreached.has(host) && signal === 'SIGTERM') ranks.signalChildren('SIGTERM');
  };
  // mpirun itself cannot be trusted with a signal: it answers SIGTERM by killing the ranks.
  const signal = (name: Signal) => {
    sent.push(name);
    for (const rank of ranks.started) void send(rank, name);
  };
  const arrive = (report: Extract<RankReport, { type: 'up' }>) => {
    if (mapsItself(step) && report.witness) {
      report.host = report.witness.host;
      hosts[report.rank] = report.host;
    }
    for (const name of sent) void send(report, name);
  };
  ranks.onReport = (report) => {
    if (report.type === 'up') return arrive(report);
    if (report.code === 0) return;
    failures.push({ rank: report.rank, host: hosts[report.rank], code: report.code });
    if (report.code !== unfinishedCode)
      emit({ type: 'rank-failed', stopIn: step.shape.ranks > 1 ? PATIENCE_SECONDS : undefined });
  };
  void ranks.finish(([exit]) => {
    rmSync(scratch, { recursive: true, force: true });
    // mpirun may exit 0 after costep has stopped the ranks that outlived a failed one.
    const code = exit?.code || (failures[0]?.code ?? 0);
    return blame({ ranks: step.shape.ranks, code, failures, unfinishedCode });
  });
  const kill = () => {
    killMpirun(ranks);
    signal('SIGKILL');
  };
  return ranks.handle(WIRING, { signal, kill });
}

/** Each rank leads a process group. Returns the nodes that could not be reached. */
async function signalRanks(deliveries: Delivery[], probe: Probe): Promise<ReadonlyMap<string, string>> {
  const byHost = groupBy(deliveries, ({ host }) => host);
  const cases = [...byHost].map(([host, there]) => {
    const kills = there.map(({ signal, pid }) => `kill -s ${signal.slice('SIG'.length)} -- -${pid}`);
    return `${quote(host)}) ${kills.join('; ')};;`;
  });
  return (await probe.ask([...byHost.keys()], `case $host in ${cases.join(' ')} esac`)).failures;
}
