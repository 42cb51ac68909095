import { join } from 'node:path';
import { EXIT } from '../base/errors.ts';
import { pathPart } from '../base/hash.ts';
import { foldHosts } from '../base/hostlist.ts';
import { identify } from '../base/processes.ts';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { duration } from '../base/words.ts';
import type { LaunchSpec } from '../launchers/launcher.ts';
import { buildLaunch } from '../launchers/registry.ts';
import type { NodeSet } from '../placement/pool.ts';
import type { Step } from '../placement/step.ts';
import { Probe } from '../probe/probe.ts';
import { Reaper } from '../process/reaper.ts';
import type { Sinks } from '../process/sinks.ts';
import type { Outcome } from '../record/entries.ts';
import type { Journal } from '../record/journal.ts';
import type { Grant, Setting } from './admission.ts';
import { Attempt, type Result } from './attempt.ts';
import type { RunEvent } from './events.ts';
import { kill, signalRanks, stopAttempts } from './signals.ts';
import { StallWatch } from './stall-watch.ts';

export interface RunSetting extends Setting {
  nodeSet: NodeSet;
  env: Environment;
  journal: Journal;
  sinks: Sinks;
  /** The only step of a command line, which is transparent. */
  lone: boolean;
  hasDebianSrun?: boolean;
  prefixOf: (step: Step) => string;
  emit: (event: RunEvent) => void;
}

export interface Flight {
  attempt: Attempt;
  /** Its processes, as the ledger names them. */
  processes: string[];
  result: Promise<Result>;
}

/** The attempts that are under way: starts them, records them, watches them and stops them. */
export class Fleet {
  private readonly attempts = new Set<Attempt>();
  private readonly stopping = new WeakSet<Attempt>();
  private readonly reaper = new Reaper();
  private readonly probe: Probe;
  private readonly stalls: StallWatch;

  constructor(private readonly setting: RunSetting) {
    this.probe = new Probe(setting.allocation, setting.env);
    this.stalls = new StallWatch(this.probe, setting.emit, (attempt, idleSeconds) =>
      this.stop([attempt], {
        state: 'stalled',
        code: EXIT.timedOut,
        detail: `no output and no CPU progress for ${duration(idleSeconds)}`,
      }),
    );
  }

  get size(): number {
    return this.attempts.size;
  }

  /** Throws when the hostfile cannot be written. */
  launch(
    grant: Grant,
    { due, isRetry, begun }: { due: number; isRetry: boolean; begun: (attempt: Attempt) => void },
  ): Flight {
    const { journal, sinks, lone, prefixOf, emit } = this.setting;
    const { step, placement, claim } = grant;
    const order = this.orderFor(grant, isRetry);
    const launch = buildLaunch(order);
    let recorded = 0;
    const witnessed = () => {
      const ranks = attempt.witnesses.toSorted((a, b) => a.rank - b.rank);
      if (launch.witnessed && ranks.length > recorded)
        journal.add({ type: 'witnessed', claim: claim.id, ranks });
      recorded = ranks.length;
    };
    const attempt: Attempt = new Attempt(
      claim.id,
      order,
      launch,
      { sinks, prefix: lone ? '' : prefixOf(step), transparent: lone },
      {
        witnessed,
        mustStop: (verdict) => this.stop([attempt], verdict),
        begun: () => {
          journal.add({ type: 'begun', claim: claim.id, stepId: attempt.stepId });
          this.guard(attempt);
          begun(attempt);
        },
      },
    );
    const { shape } = step;
    journal.add({
      type: 'launched',
      step: step.index,
      claim: claim.id,
      due,
      launcher: step.launcher,
      hold: placement.hold,
      hosts: foldHosts(placement.hosts),
      shares: placement.shares,
      cpusPerRank: shape.cpusPerRank,
      gpusPerRank: shape.gpuMiB ? 1 : shape.gpusPerRank,
      sharesCpus: Boolean(shape.overcommit),
      witnessed: launch.witnessed,
    });
    emit({ type: 'launched', step, launch });
    const result = attempt.start().then((ended) => {
      witnessed();
      this.attempts.delete(attempt);
      this.stalls.remove(attempt);
      this.reaper.release(attempt.children);
      return ended;
    });
    this.attempts.add(attempt);
    this.reaper.guard(attempt.children);
    return {
      attempt,
      result,
      processes: attempt.children.flatMap(({ pid }) => (pid ? [identify(pid)] : [])),
    };
  }

  stopAll(verdict: Outcome, signal: NodeJS.Signals): void {
    this.stop([...this.attempts], verdict, signal);
  }

  killAll(): void {
    for (const attempt of this.attempts) kill(attempt, this.probe);
  }

  signalAll(signal: NodeJS.Signals): void {
    void signalRanks([...this.attempts], signal, this.probe);
  }

  async close(): Promise<void> {
    await Promise.all([this.probe.close(), this.reaper.close()]);
  }

  private stop(attempts: Attempt[], verdict?: Outcome, signal: NodeJS.Signals = 'SIGTERM'): void {
    const fresh = attempts.filter((attempt) => !this.stopping.has(attempt));
    for (const attempt of fresh) {
      this.stopping.add(attempt);
      if (verdict) attempt.condemn(verdict);
    }
    // An attempt may ask for this while it is still being started.
    queueMicrotask(() => void stopAttempts(fresh, signal, this.setting.options.grace, this.probe));
  }

  private guard(attempt: Attempt): void {
    const { time } = attempt.step.options;
    this.stalls.add(attempt);
    if (!time) return;
    const verdict = {
      state: 'timed-out',
      code: EXIT.timedOut,
      detail: `it reached its time limit of ${duration(time)}`,
    } as const;
    // With no witness, the start was only inferred, and some time after the fact.
    attempt.later(time - (attempt.launch.witnessed ? 0 : now() - attempt.launchedAt), () =>
      this.stop([attempt], verdict),
    );
  }

  private orderFor({ step, placement, claim, serial }: Grant, isRetry: boolean): LaunchSpec {
    const { allocation, nodeSet, env, journal, options, lone, hasDebianSrun } = this.setting;
    const { output, error, stall, 'on-stall': onStall } = step.options;
    // A lone local step keeps costep's own streams, and so its terminal, unless costep has to see its output.
    const piped =
      !lone || step.launcher !== 'local' || Boolean(output || error || stall) || onStall === 'kill';
    return {
      step,
      placement,
      allocation,
      nodeSet,
      env,
      serial,
      hasDebianSrun,
      port: claim.port,
      hostfile: join(
        journal.folder,
        'hostfiles',
        `${pathPart(step.name.slice(0, 40))}.${journal.run}-${serial}`,
      ),
      scratch: `/tmp/costep-mpi-${journal.run}-${serial}`,
      watched: { claim: claim.id, journal: journal.file, witness: options.witness, piped, isRetry },
    };
  }
}
