import { connect, type Socket } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { EXIT } from '../base/errors.ts';
import { smallHash } from '../base/hash.ts';
import { unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import type { Claim, Ledger, LedgerChange, NamedWaiter, Signal } from '../engine/ports.ts';
import type { Shape } from '../placement/shape.ts';
import { CALLS, type Call, type FromLine, type FromRun, talk, type View, type Welcome } from './protocol.ts';

const CONNECT_MS = 5000;
/** How long a line that must not go on keeps its script waiting, so that the step's own signal comes first. */
const LINGER_MS = 3000;

/** Whether this process runs in a step of a run that listens. A job that such a step submits inherits the variable. */
export function isInStep(env: Environment): boolean {
  const jobs = env[CALLS]?.split(',')[0]?.split('+') ?? [];
  return Boolean(env.COSTEP_CLAIM) && jobs.includes(env.SLURM_JOB_ID ?? '');
}

/** Tells the run of the step that this line is in. Returns nothing where that run cannot be reached. */
export async function callRun(
  tool: Call['tool'],
  words: string[],
  env: Environment,
): Promise<Caller | undefined> {
  const [, runsHost = '', port, key = ''] = env[CALLS]?.split(',') ?? [];
  const [claim = '', hash] = [env.COSTEP_CLAIM, smallHash([process.cwd(), ...words].join('\0'))];
  const call = { key, tool, claim, hash, rank: Number(env.COSTEP_RANK), ranks: Number(env.COSTEP_SIZE) };
  // A node may not know a login node by its name, but Slurm has told it where the step came from.
  for (const host of unique([runsHost, env.SLURM_LAUNCH_NODE_IPADDR ?? runsHost])) {
    const caller = await Caller.open(connect({ host, port: Number(port) }), call);
    if (caller) return caller;
  }
  return undefined;
}

/** A line's connection to its run, which stands for the ledger. */
export class Caller implements Ledger {
  welcome!: Welcome;
  private readonly send: (message: FromLine) => void;
  private readonly added = new Map<string, Claim>();
  private removed: string[] = [];
  private queue: Pick<View, 'oldestWaiter' | 'waitersAhead'> = { waitersAhead: 0 };
  private changes: LedgerChange[] = [];
  private answer?: (isOpen: boolean) => void;
  private listener = () => {};
  private state: 'calling' | 'joined' | 'stopped' | 'left' = 'calling';

  private constructor(private readonly socket: Socket) {
    this.send = talk<FromRun, FromLine>(socket, (message) => this.hear(message));
    socket.once('close', () => {
      this.answer?.(false);
      this.stop('SIGTERM');
    });
  }

  static async open(socket: Socket, call: Call): Promise<Caller | undefined> {
    const caller = new Caller(socket);
    socket.setTimeout(CONNECT_MS, () => socket.destroy()).once('connect', () => socket.setTimeout(0));
    return (await caller.ask({ type: 'call', call })) ? caller : undefined;
  }

  /** From now on the step holds nothing against the line, unless that lies in the step's own room. */
  join(shape: Shape, isInRoom: boolean): void {
    this.state = 'joined';
    this.send({ type: 'join', shape, isInRoom });
  }

  async leave(): Promise<void> {
    const wasStopped = this.state === 'stopped';
    this.state = 'left';
    await new Promise<void>((done) => (this.socket.writable ? this.socket.end(done) : done()));
    if (wasStopped) await setTimeout(LINGER_MS);
  }

  read(): ReturnType<Ledger['read']> {
    const changes = { added: [...this.added.values()], removed: this.removed };
    this.added.clear();
    this.removed = [];
    return changes;
  }

  async locked(action: () => void): ReturnType<Ledger['locked']> {
    const isOpen = await this.ask({ type: 'lock' });
    action();
    this.send({ type: 'unlock', changes: this.changes.splice(0) });
    return isOpen ? undefined : { path: 'the ledger', reason: "the step's run has ended" };
  }

  post(change: LedgerChange): void {
    this.changes.push(change);
  }

  oldestWaiter(): NamedWaiter | undefined {
    return this.queue.oldestWaiter;
  }

  waitersAhead(): number {
    return this.queue.waitersAhead;
  }

  onChange(listener: () => void): void {
    this.listener = listener;
  }

  private ask(message: FromLine): Promise<boolean> {
    return new Promise((done) => {
      this.answer = done;
      if (this.socket.destroyed) done(false);
      else this.send(message);
    });
  }

  private hear(message: FromRun): void {
    switch (message.type) {
      case 'welcome':
        this.welcome = message.welcome;
        this.answer?.(true);
        break;
      case 'refused':
        // The run says why, and ends the step.
        this.answer = undefined;
        void setTimeout(LINGER_MS).then(() => process.exit(EXIT.refused));
        break;
      case 'stop':
        this.stop(message.signal);
        break;
      default:
        this.take(message.view);
        if (message.type === 'locked') this.answer?.(true);
        else this.listener();
    }
  }

  private take({ added, removed, ...queue }: View): void {
    for (const id of removed) if (!this.added.delete(id)) this.removed.push(id);
    for (const claim of added) this.added.set(claim.id, claim);
    this.queue = queue;
  }

  private stop(signal: Signal): void {
    if (this.state === 'calling' || this.state === 'left') return;
    this.state = 'stopped';
    process.kill(process.pid, signal);
  }
}
