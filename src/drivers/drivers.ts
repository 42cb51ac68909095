import { hash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { isSystemError, Refusal } from '../base/errors.ts';
import { findProgram } from '../base/files.ts';
import { identify } from '../base/processes.ts';
import { lineage } from '../base/step-names.ts';
import type { Environment } from '../base/tool.ts';
import type { AttemptEvent, AttemptHandle, Claim } from '../engine/ports.ts';
import { exportsOf, stepVariables } from '../launchers/environment.ts';
import type { RunContext, RunSpec, Starter } from '../launchers/launcher.ts';
import { isKeptForLine } from '../ledger/accounts.ts';
import { JobLedger } from '../ledger/ledger.ts';
import { ledgerPath } from '../ledger/location.ts';
import { type Share, usesGpus } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { RunOptions } from '../request/options/table.ts';
import { type StepShim, writeStepShim } from '../shim/write.ts';
import { CallingAttempt } from './calling-attempt.ts';
import { LINES_FOLDER } from './inner-runs.ts';
import { driverMark, LineAccount, outsideOf } from './line-account.ts';
import {
  CALLS,
  type Call,
  type FromLine,
  type FromRun,
  lineSettingsOf,
  talk,
  type Welcome,
} from './protocol.ts';

export interface DriversContext extends Pick<RunContext, 'allocation' | 'nodeSet' | 'env' | 'probe' | 'say'> {
  steps: readonly Step[];
  ledger: JobLedger;
  options: RunOptions;
  /** The run's record. */
  folder: string;
}

/** A connection gets this long, and this many bytes, to show the key. */
const STRANGER_MS = 10_000;
const STRANGER_BYTES = 4096;

/**
 * A driver is a step that calls srun or mpirun itself. Each step has the shim on its PATH, and a line that reaches
 * costep there calls this run, from whichever node it is on, to claim its room in the run's ledger.
 */
export class Drivers {
  private server?: Server;
  private readonly key = randomBytes(16).toString('hex');
  private readonly attempts = new Map<string, CallingAttempt>();
  private readonly me = identify(process.pid);
  private markLedger?: JobLedger;
  private accounts = 0;
  private shim?: StepShim;
  private address = '';
  /** The run's own, with what its steps need to reach it. */
  private env: Environment = {};
  /** For a step whose mpirun must not pass the shim by. In any other, `command -v mpirun` must stay true to PATH. */
  private envWithFunctions: Environment = {};
  private opening?: Promise<void>;

  constructor(
    private readonly starter: Starter,
    private readonly context: DriversContext,
  ) {}

  open(): Promise<void> {
    this.opening ??= this.listen();
    return this.opening;
  }

  /** Without Slurm only an mpirun matters, and most machines have none. */
  private async listen(): Promise<void> {
    const { allocation, env, ledger, steps, say } = this.context;
    const inJob = allocation.kind === 'slurm';
    if (!inJob && !findProgram('mpirun', env.PATH)) return;
    const isAllHere = !inJob || allocation.nodes.every(({ name }) => name === env.SLURMD_NODENAME);
    try {
      const shim = writeStepShim(env, inJob);
      this.server = createServer((socket) => this.accept(socket)).unref();
      await once(this.server.listen(0, isAllHere ? '127.0.0.1' : undefined), 'listening');
      const { port } = this.server.address() as AddressInfo;
      const jobs = [env.SLURM_JOB_ID, ...(allocation.components ?? []).map(({ jobId }) => jobId)].join('+');
      this.address = [jobs, isAllHere ? '127.0.0.1' : hostname(), port, this.key].join();
      this.shim = shim;
      this.env = { ...env, ...shim.functions, [CALLS]: this.address };
      this.envWithFunctions = { ...shim.mpirunFunctions, ...this.env };
    } catch (error) {
      if (!(error instanceof Refusal) && !isSystemError(error)) throw error;
      return say(
        `${error.message}\nAn srun or mpirun inside a step will not be placed, and may wait for that step.`,
      );
    }
    // Where one step of a sweep is a driver, so is the next, and it need not wait for the room that their lines take.
    const isOwnLine = (owner: string) => owner.startsWith(`${this.me}-`);
    if (steps.every(({ written }) => written === steps[0]?.written))
      ledger.accounts.overlooked = { claimsOf: isOwnLine, waitsOf: isOwnLine };
  }

  start(spec: RunSpec, emit: (event: AttemptEvent) => void): AttemptHandle {
    const { shim } = this;
    if (!shim) return this.starter.start(spec, emit);
    const { shape, options } = spec.step;
    const env = shape.ranks > 1 || options['calls-mpirun'] ? this.envWithFunctions : this.env;
    const { claim } = spec.watched;
    const hear = (event: AttemptEvent) => {
      if (event.type === 'ended') this.forget(attempt);
      emit(event);
    };
    const clear = () => this.killProcessesOf(claim, spec.placement.shares);
    const variables = options.export === 'ALL' ? undefined : { [CALLS]: this.address };
    const withShim = { ...spec, env, shim, variables };
    const attempt: CallingAttempt = new CallingAttempt(this.starter, withShim, hear, clear);
    this.attempts.set(claim, attempt);
    return attempt;
  }

  async close(): Promise<void> {
    this.server?.close();
    await this.markLedger?.locked(() => {});
    this.markLedger?.close();
  }

  private accept(socket: Socket): void {
    let hear = (message: FromLine) => {
      const call = message.type === 'call' && this.hasKey(message.call) ? message.call : undefined;
      const attempt = call && lineage(call.claim).flatMap((claim) => this.attempts.get(claim) ?? [])[0];
      if (!call || !attempt) return void socket.destroy();
      socket.setTimeout(0).off('data', limit);
      if (!attempt.admits(call)) return send({ type: 'refused' });
      hear = this.serve(call, attempt, socket, send);
      send({ type: 'welcome', welcome: welcomeOf(call, attempt.spec, this.context) });
    };
    const limit = () => socket.bytesRead > STRANGER_BYTES && socket.destroy();
    const send = talk<FromLine, FromRun>(socket, (message) => hear(message));
    socket.setTimeout(STRANGER_MS, () => socket.destroy()).on('data', limit);
  }

  /** Hashes are compared, so that the time taken tells nothing of the key. */
  private hasKey(call: Call | undefined): boolean {
    return hash('sha256', String(call?.key)) === hash('sha256', this.key);
  }

  /** Returns the function that hears the line's further messages. */
  private serve(call: Call, attempt: CallingAttempt, socket: Socket, send: (message: FromRun) => void) {
    const { placement, watched } = attempt.spec;
    let account: LineAccount | undefined;
    const closed = new Promise((done) => socket.once('close', done)).then(async () => {
      // A line that was killed has left its ranks running.
      for (const { id, shares } of account?.held.values() ?? []) await this.killProcessesOf(id, shares);
      await account?.close();
    });
    return (message: FromLine) => {
      if (message.type === 'lock') account?.lock();
      if (message.type === 'unlock') account?.unlock(message.changes);
      if (message.type !== 'join') return;
      const { shape, isInRoom } = message;
      if (!isInRoom) this.mark(attempt, driverMark(call.claim));
      const outside = isInRoom ? outsideOf(placement, this.context.nodeSet) : undefined;
      account = new LineAccount(this.ledgerFor(isInRoom ? watched.claim : undefined), shape, send, outside);
      attempt.add({ stop: (signal) => send({ type: 'stop', signal }), drop: () => socket.destroy(), closed });
    };
  }

  /** An account of its own in the job's ledger, or in that of a room. It gives way only to other lines of drivers. */
  private ledgerFor(room?: string): JobLedger {
    const { env, allocation } = this.context;
    const scope = room ? { ...allocation, inside: { claim: room } } : allocation;
    const ledger = new JobLedger(ledgerPath(env, scope), `${this.me}-${this.accounts++}`);
    ledger.accounts.overlooked = { waitsOf: (owner) => !isKeptForLine(owner) };
    return ledger;
  }

  private mark({ marks }: CallingAttempt, mark: Claim): void {
    if (!marks.has(mark.id)) this.postMarks([mark], []);
    marks.add(mark.id);
  }

  private forget({ spec, marks }: CallingAttempt): void {
    this.attempts.delete(spec.watched.claim);
    if (marks.size > 0) this.postMarks([], [...marks]);
  }

  private postMarks(added: Claim[], removed: string[]): void {
    this.markLedger ??= this.ledgerFor();
    void this.markLedger.locked(() => this.markLedger?.post({ added, removed, processes: {} }));
  }

  private async killProcessesOf(claim: string, shares: Share[]): Promise<void> {
    const list = `grep -lszE '^COSTEP_CLAIM=${claim}(\\.|$)' /proc/[0-9]*/environ`;
    const kill = 'while read -r p; do p=${p#/proc/}; kill -KILL "${p%/*}"; done';
    const hosts = shares.map(({ host }) => host);
    await this.context.probe.ask(hosts, `${list} | ${kill}`);
  }
}

function welcomeOf(
  { claim }: Call,
  spec: RunSpec,
  { allocation, env, options, folder }: DriversContext,
): Welcome {
  const { step, placement, watched } = spec;
  const hasRoom = step.options['calls-mpirun'] && claim === watched.claim && placement.hold !== 'none';
  const stated = new Map([...exportsOf(step.options).assigned, ...(step.options.env ?? [])]);
  const isMade = (name: string) => !hasRoom && !stated.has(name) && !name.startsWith('COSTEP_');
  const made = only(stepVariables(spec), isMade);
  return {
    allocation,
    jobVariables: only(env, (name) => /^(SLURM|CUDA_MPS)_/.test(name) || name in made),
    stepVariables: made,
    settings: lineSettingsOf({ ...step.options, ...options, 'run-dir': join(folder, LINES_FOLDER) }),
    holdsGpus: usesGpus(step.shape),
    room: hasRoom ? { shape: step.shape, hosts: placement.hosts } : undefined,
  };
}

function only(env: Environment, isWanted: (name: string) => boolean): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => isWanted(name)));
}
