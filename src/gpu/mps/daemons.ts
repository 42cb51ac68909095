import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { batched } from '../../base/batch.ts';
import { groupBy, maxOf, unique } from '../../base/lists.ts';
import { quote } from '../../base/shell.ts';
import { now } from '../../base/timers.ts';
import { duration } from '../../base/words.ts';
import type { Placement } from '../../placement/shape.ts';
import { onEachNode, probeEnvironment } from '../../probe/probe.ts';
import type { GpuMeter } from '../meter.ts';
import type { GpuProbes } from '../probes.ts';
import { Daemon } from './daemon.ts';
import { checkDaemons, findObstacles, keeperCommand, leaveDaemons } from './questions.ts';

/** A daemon gets this long to start, or to get over a fault. */
const READY_SECONDS = 8;
/** The pause between two checks, for each GPU of a node, which keeps their cost under a hundredth of a core. */
const CHECK_SECONDS = 2;

/** The MPS daemons of one run's GPUs. Each starts when a step needs it, unless the site or another run has one. */
export class Daemons {
  private readonly byGpu = new Map<string, Daemon>();
  /** Names this process among a daemon's users, which may run on any of the job's nodes. */
  readonly run = randomUUID();
  private timer?: NodeJS.Timeout;
  private hasComplained = false;

  constructor(
    readonly probes: GpuProbes,
    private readonly say: (text: string) => void,
  ) {}

  /** Finds the GPUs that MPS can serve. */
  async survey(meter: GpuMeter): Promise<void> {
    const nodes = this.probes.allocation.nodes.filter(({ gpus }) => gpus.length > 0);
    const hosts = nodes.map(({ name }) => name);
    const obstacleTo = await findObstacles(this.probes, hosts);
    for (const { host, gpu } of nodes.flatMap(({ name, gpus }) => gpus.map((gpu) => ({ host: name, gpu })))) {
      const reading = meter.readingOf(host, gpu.id);
      const { uuid, entry = '' } = reading ?? {};
      const unknown = reading
        ? 'it needs an NVIDIA GPU'
        : (meter.faultOn(host) ?? 'the GPU cannot be measured');
      const obstacle = uuid ? obstacleTo(host, uuid) : unknown;
      gpu.hasMps = obstacle === undefined;
      if (obstacle) this.complain(host, obstacle);
      else if (uuid) this.byGpu.set(`${host} ${gpu.id}`, new Daemon(host, uuid, entry));
    }
  }

  /** The daemons of all these GPUs, or none where one of them has none. */
  of({ shares }: Placement): Daemon[] {
    const all = shares.flatMap(({ host, gpus }) =>
      unique(gpus).map((gpu) => this.byGpu.get(`${host} ${gpu}`)),
    );
    return all.every((daemon) => daemon?.isGivenUp === false) ? (all as Daemon[]) : [];
  }

  /** Settles once the daemon is ready for a client, or has been given up. */
  ready(daemon: Daemon): Promise<void> {
    daemon.readying ??= this.makeReady(daemon).finally(() => {
      daemon.readying = undefined;
    });
    return daemon.readying;
  }

  readonly check = batched((wanted: Daemon[]) => checkDaemons(this.probes, this.run, unique(wanted)));

  /** Checks the daemons now and then for as long as they have members, since a client may hang after a fault. */
  watch(): void {
    const busy = () => [...this.byGpu.values()].filter(({ members }) => members.size > 0);
    if (this.timer || busy().length === 0) return;
    const checkAll = async () => {
      await Promise.all(busy().map(this.check));
      this.timer = undefined;
      this.watch();
    };
    const mostOnNode = maxOf(groupBy(busy(), ({ host }) => host).values(), ({ length }) => length);
    this.timer = setTimeout(() => void checkAll(), CHECK_SECONDS * mostOnNode * 1000);
  }

  async close(): Promise<void> {
    clearTimeout(this.timer);
    await Promise.all([...this.byGpu.values()].map(({ readying }) => readying));
    const used = [...this.byGpu.values()].filter(({ state }) => state);
    await Promise.all(used.filter(({ isReady }) => !isReady).map(this.check));
    await leaveDaemons(this.probes, this.run, used);
  }

  private async makeReady(daemon: Daemon): Promise<void> {
    let [deadline, hasStarted] = [now() + READY_SECONDS, false];
    for (let pause = 10; ; pause = Math.min(500, pause * 1.5)) {
      await this.check(daemon);
      const { obstacle, pipe } = daemon.state ?? {};
      if (daemon.isReady) return;
      // The engine bounds the time that its old clients take to end.
      if (daemon.hasUpsetMembers) deadline = now() + READY_SECONDS;
      else if (obstacle || now() > deadline) return this.giveUp(daemon);
      else if (!pipe && !hasStarted) {
        hasStarted = true;
        await this.start(daemon);
      }
      await sleep(pause);
    }
  }

  private giveUp(daemon: Daemon): void {
    const { obstacle, pipe } = daemon.state ?? {};
    const what = pipe ? 'did not get over a fault' : 'did not start';
    daemon.isGivenUp = true;
    this.complain(daemon.host, obstacle ?? `its daemon ${what} in ${duration(READY_SECONDS)}`);
  }

  /** Other runs may go on using a daemon, so its keeper is no child that costep waits for, and has none of its streams. */
  private readonly start = batched(async (daemons: Daemon[]): Promise<void> => {
    const { allocation, env, groups } = this.probes;
    const options = { env: probeEnvironment(env), extendEnv: false, detached: true, reject: false };
    for (const { hosts, flag } of groups) {
      const own = daemons.filter(({ host }) => hosts.includes(host));
      const nodes = unique(own.map(({ host }) => host));
      const commands =
        allocation.kind === 'local'
          ? nodes.map((node) => keeperCommand(quote(node), own))
          : onEachNode(nodes, allocation, keeperCommand('$SLURMD_NODENAME', own), flag);
      for (const [file = '', ...args] of commands) execa(file, args, { ...options, stdio: 'ignore' }).unref();
    }
  });

  private complain(host: string, obstacle: string): void {
    const where = this.probes.allocation.kind === 'local' ? '' : ` on ${host}`;
    if (!this.hasComplained)
      this.say(`MPS cannot run${where}: ${obstacle}. The steps share GPUs without it.`);
    this.hasComplained = true;
  }
}
