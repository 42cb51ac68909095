import type { Allocation } from '../allocation/allocation.ts';
import { hetGroupFlags, hetGroupOf } from '../allocation/components.ts';
import { batched } from '../base/batch.ts';
import { foldHosts } from '../base/hostlist.ts';
import { groupBy, unique } from '../base/lists.ts';
import { bashCommand, quote } from '../base/shell.ts';
import { PROBE_NAME } from '../base/step-names.ts';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { sharedFlags } from '../placement/shared-flags.ts';
import { piece } from '../shell/scripts.ts';
import { readHealth } from '../slurm/health.ts';
import { cleaning, removing } from '../slurm/leaked-variables.ts';
import { readSrunMessage } from '../slurm/messages.ts';
import { LIST_PROCESSES, type NodeProcess, parseProcesses } from './processes.ts';
import { type ProbeRound, Session } from './session.ts';

/** Each node that was asked has its answer, or the reason why it has none. */
export interface NodeReplies<T = string[]> {
  answers: Map<string, T>;
  failures: Map<string, string>;
}

/** A node that did not answer is left out for this long, so that it does not keep the others from answering. */
const LEFT_OUT_SECONDS = 60;
const MOST_ROUNDS = 3;

/**
 * A shell on each of some nodes, for looking at processes and GPUs there. It is one shared step that
 * stays open, so that asking again costs the controller nothing. On this node it is no step at all.
 */
export class Probe {
  private session?: Session;
  private isClosed = false;
  private readonly leftOut = new Map<string, { until: number; reason: string }>();
  private queue: Promise<unknown> = Promise.resolve();

  /** With `gpuFlag`, the shells see GPUs as a step with that flag does. */
  constructor(
    private readonly allocation: Allocation,
    private readonly env: Environment,
    private readonly gpuFlag?: string,
  ) {}

  /** Runs one line of bash on at least `hosts`. */
  ask(hosts: string[], script: string, timeoutSeconds = 30): Promise<NodeReplies> {
    const replies = this.queue.then(() => this.askNow(unique(hosts), script, timeoutSeconds));
    this.queue = replies;
    return replies;
  }

  /** The user's processes on at least these nodes. */
  readonly processesOn = batched(async (lists: string[][]): Promise<NodeReplies<NodeProcess[]>> => {
    const { answers, failures } = await this.ask(lists.flat(), LIST_PROCESSES);
    return {
      answers: new Map([...answers].map(([host, lines]) => [host, parseProcesses(host, lines)])),
      failures,
    };
  });

  async close(): Promise<void> {
    this.isClosed = true;
    await this.session?.close();
  }

  private async askNow(hosts: string[], script: string, timeoutSeconds: number): Promise<NodeReplies> {
    const answers = new Map<string, string[]>();
    const unanswered = () => hosts.filter((host) => !answers.has(host) && !this.isLeftOut(host));
    let reason = 'the run has ended';
    for (let rounds = 0; rounds < MOST_ROUNDS && unanswered().length > 0 && !this.isClosed; rounds++) {
      const session = await this.sessionOn(unanswered());
      const round = await session.ask(script, timeoutSeconds);
      for (const [host, lines] of round.lines) answers.set(host, lines);
      // Before 22.05 a shared step keeps exclusive ones off its cores.
      if (round.fault || !this.allocation.release.sharesAll) await this.drop(session);
      if (!round.fault) break;
      reason = round.fault.reason;
      const culprits = await this.culpritsOf(session, round);
      for (const host of culprits) this.leftOut.set(host, { until: now() + LEFT_OUT_SECONDS, reason });
      if (culprits.length === 0 && round.fault.isTimeout) break;
    }
    const failed = hosts.filter((host) => !answers.has(host));
    return {
      answers,
      failures: new Map(failed.map((host) => [host, this.leftOut.get(host)?.reason ?? reason])),
    };
  }

  private isLeftOut(host: string): boolean {
    return (this.leftOut.get(host)?.until ?? 0) > now();
  }

  /** The nodes that srun names, that Slurm knows to be lost, or that alone kept silent. */
  private async culpritsOf({ hosts, complaints }: Session, { lines, fault }: ProbeRound): Promise<string[]> {
    const { job } = this.allocation;
    if (!job || this.isClosed) return [];
    const silent = hosts.filter((host) => !lines.has(host));
    if (fault?.isTimeout && lines.size > 0) return silent;
    const named = complaints
      .map(readSrunMessage)
      .flatMap((message) =>
        message.type === 'unreachable' || message.type === 'node-failure' ? (message.host ?? []) : [],
      );
    return unique([...named, ...(await readHealth(job.id, silent)).lostHosts]);
  }

  private async sessionOn(hosts: string[]): Promise<Session> {
    const { session } = this;
    const covered = new Set(session?.hosts);
    if (session && !session.isOver && hosts.every((host) => covered.has(host))) return session;
    if (session) await this.drop(session);
    const all = unique([...(session?.isOver ? [] : covered), ...hosts]);
    this.session = new Session(all, this.commandsOn(all), probeEnvironment(this.env));
    return this.session;
  }

  private async drop(session: Session): Promise<void> {
    this.session = undefined;
    await session.close();
  }

  private commandsOn(hosts: string[]): string[][] {
    const [only = '', other] = hosts;
    const shell = (host: string) => bashCommand(`host=${host}; ${piece('answer')}`, PROBE_NAME);
    const isHere = !this.gpuFlag && other === undefined && only === this.env.SLURMD_NODENAME;
    if (isHere || this.allocation.kind === 'local') return [shell(quote(only))];
    return onEachNode(hosts, this.allocation, shell('$SLURMD_NODENAME'), this.gpuFlag);
  }
}

/** For costep's own steps, whose output has no labels and which run in no container. */
export function probeEnvironment(env: Environment): Environment {
  return { ...env, ...cleaning(env), ...removing(env, /^(SLURM_(LABELIO|UNBUFFEREDIO|CONTAINER)$|PYXIS_)/) };
}

/** The sruns that start `command` on each of `hosts`, holding nothing. Each component of a job takes one. */
export function onEachNode(
  hosts: string[],
  allocation: Allocation,
  command: string[],
  gpuFlag = '--gres=none',
): string[][] {
  return [...groupBy(hosts, (host) => hetGroupOf(allocation, host)).values()].map((own) => [
    'srun',
    ...hetGroupFlags(allocation, own[0]),
    ...sharedFlags(allocation),
    gpuFlag,
    `--nodes=${own.length}`,
    `--ntasks=${own.length}`,
    '--distribution=cyclic',
    `--nodelist=${foldHosts(own)}`,
    '--mpi=none',
    ...(allocation.job?.hasSlingshot ? ['--network=no_vni'] : []),
    '--export=ALL',
    '--input=all',
    '--kill-on-bad-exit=1',
    '--immediate=10',
    `--job-name=${PROBE_NAME}`,
    ...command,
  ]);
}
