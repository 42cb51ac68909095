import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { batched } from '../../base/batch.ts';
import { groupBy } from '../../base/lists.ts';
import { quote } from '../../base/shell.ts';
import type { AttemptEvent, Signal } from '../../engine/ports.ts';
import type { ExitReason } from '../blame.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { Ranks, type Wiring } from '../ranks.ts';
import type { RankReport } from '../reports.ts';
import type { MpirunCall } from './call.ts';
import { mpirunLaunch } from './command.ts';
import { showsBinding } from './request.ts';

interface Delivery {
  host: string;
  pid: number;
  signal: Signal;
}

interface RunningMpirun {
  ranks: Ranks;
  /** Gets a signal to every rank, also to those that start later. mpirun would answer SIGTERM by killing them. */
  signalRanks: (signal: Signal) => void;
  kill: () => void;
  /** Ends the attempt as `judge` reads mpirun's exit code. */
  finish: (judge: (code: number) => ExitReason, alsoDrained?: Promise<unknown>) => void;
}

/** Starts the mpiruns of one run, whichever way they were asked for. */
export class Mpiruns {
  /** Random, so that no other user can make such a folder first. */
  private readonly sessionPrefix = `/tmp/costep-mpi-${randomBytes(3).toString('hex')}`;
  private hasSessions = false;
  private readonly deliver = batched((deliveries: Delivery[]) => this.deliverAll(deliveries));

  constructor(private readonly context: RunContext) {}

  start(
    spec: RunSpec,
    call: MpirunCall,
    wiring: Wiring,
    emit: (event: AttemptEvent) => void,
    onReport: (report: RankReport) => void = () => {},
  ): RunningMpirun {
    const session = call.request.flavour === 'openmpi4' ? this.makeSession() : undefined;
    const ranks = new Ranks(spec, mpirunLaunch(spec, call, session), this.context, emit);
    ranks.start(wiring);
    ranks.listen(ranks.children[0]?.streams[2], 'err');

    const sent: Signal[] = [];
    let killing: Promise<unknown> | undefined;
    const send = async (rank: { rank: number; pid: number; host?: string }, signal: Signal) => {
      const host = rank.host ?? spec.placement.hosts[rank.rank] ?? '';
      const unreached = await this.deliver({ host, pid: rank.pid, signal });
      if (unreached.has(host) && signal === 'SIGTERM') ranks.signalChildren('SIGTERM');
    };
    const signalRanks = (signal: Signal) => {
      sent.push(signal);
      return Promise.all(ranks.started.map((rank) => send(rank, signal)));
    };
    ranks.onReport = (report) => {
      if (report.type === 'up') {
        const { host, cpus } = report.witness ?? {};
        if (call.hosts !== 'by-rank') report.host = host;
        // mpirun's own report would call the rank unbound.
        if (call.binding && showsBinding(call.request))
          this.context.say(`rank ${report.rank} of ${spec.step.name} on ${host} is bound to CPUs ${cpus}`);
        for (const signal of sent) void send(report, signal);
      }
      onReport(report);
    };
    const finish: RunningMpirun['finish'] = (judge, alsoDrained) => {
      const cleared = ranks.exits().then(async () => {
        // A stopped mpirun may leave before its ranks, as Open MPI 5 does at a second signal.
        await (killing ?? (call.line && spec.watched.isStopped && signalRanks('SIGKILL')));
        if (session) rmSync(session, { recursive: true, force: true });
      });
      void ranks.finish(([exit]) => judge(exit?.code ?? 1), Promise.all([cleared, alsoDrained]));
    };
    const kill = () => {
      ranks.terminate();
      killing = signalRanks('SIGKILL');
    };
    return { ranks, signalRanks, kill, finish };
  }

  /** The folders go even when costep is killed. */
  private makeSession(): string {
    if (!this.hasSessions) this.context.reaper.finishWith(`rm -rf ${this.sessionPrefix}*`);
    this.hasSessions = true;
    return mkdtempSync(this.sessionPrefix);
  }

  /** Each rank leads a process group. Returns the nodes that could not be reached. */
  private async deliverAll(deliveries: Delivery[]): Promise<ReadonlyMap<string, string>> {
    const byHost = groupBy(deliveries, ({ host }) => host);
    const cases = [...byHost].map(([host, there]) => {
      const kills = there.map(({ signal, pid }) => `kill -s ${signal.slice('SIG'.length)} -- -${pid}`);
      return `${quote(host)}) ${kills.join('; ')};;`;
    });
    return (await this.context.probe.ask([...byHost.keys()], `case $host in ${cases.join(' ')} esac`))
      .failures;
  }
}
