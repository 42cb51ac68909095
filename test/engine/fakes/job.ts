import type { Node } from '../../../src/allocation/allocation.ts';
import { Engine } from '../../../src/engine/engine.ts';
import type { EngineEvent } from '../../../src/engine/events.ts';
import type { Assignment } from '../../../src/engine/ports.ts';
import type { EngineSettings } from '../../../src/engine/settings.ts';
import type { NodeSet } from '../../../src/placement/node-set.ts';
import type { Shape } from '../../../src/placement/shape.ts';
import type { Step } from '../../../src/placement/step.ts';
import type { StepOptions } from '../../../src/request/options/table.ts';
import { FakeClock } from './clock.ts';
import { type Behaviour, FakeAttempt } from './launcher.ts';
import { FakeLedger } from './ledger.ts';
import { FakeSite } from './site.ts';
import { nodeSetOf, shapeOf, stepOf } from './steps.ts';

export interface StepSpec extends Behaviour {
  ranks?: number;
  shape?: Partial<Shape>;
  options?: Partial<StepOptions>;
  after?: string[];
  afterAny?: string[];
  uses?: string[];
  /** What its first attempts do otherwise. */
  first?: Behaviour[];
}

const LONGEST_RUN_SECONDS = 20_000;

/** An allocation with a fake clock, site and launcher, in which each run stands for one costep process. */
export class FakeJob {
  readonly clock = new FakeClock();
  readonly site = new FakeSite(this.clock);
  readonly nodeSet: NodeSet;
  readonly ledgers: FakeLedger[] = [];
  readonly attempts: FakeAttempt[] = [];
  /** What the cluster does to a launch, whatever its step. */
  onLaunch: (assignment: Assignment) => Behaviour | undefined = () => undefined;
  onEvent: (event: EngineEvent, run: FakeRun) => void = () => {};

  constructor(nodes = 3, cpus = 4, more: Partial<Node> = {}) {
    this.nodeSet = nodeSetOf(nodes, cpus, more);
  }

  get live(): FakeAttempt[] {
    return this.attempts.filter(({ endedAt }) => endedAt === undefined);
  }

  /** A run that takes steps until it is sealed. */
  open(settings: Partial<EngineSettings> = {}): FakeRun {
    return new FakeRun(this, settings);
  }

  /** A run of these steps, the most urgent first. */
  run(specs: Record<string, StepSpec>, settings: Partial<EngineSettings> = {}): FakeRun {
    const run = this.open(settings);
    run.submit(specs);
    run.engine.seal();
    return run;
  }

  advance(seconds: number): Promise<void> {
    return this.clock.advance(seconds);
  }

  attemptsOf(name: string): FakeAttempt[] {
    return this.attempts.filter((attempt) => attempt.name === name);
  }

  launchTimes(name: string): number[] {
    return this.attemptsOf(name).map(({ launchedAt }) => launchedAt);
  }
}

export class FakeRun {
  readonly engine: Engine;
  readonly ledger: FakeLedger;
  readonly log: EngineEvent[] = [];
  readonly steps = new Map<string, Step>();
  code?: number;
  /** What the campaign does as steps are about to be launched. */
  onTake?: (steps: Step[]) => Promise<void>;
  private readonly specs = new Map<Step, StepSpec>();
  private readonly ended: Promise<number>;
  private hasEnded = false;

  constructor(
    private readonly job: FakeJob,
    settings: Partial<EngineSettings>,
  ) {
    const { clock, site, ledgers, nodeSet, attempts } = job;
    const claimPrefix = `run${ledgers.length}`;
    this.ledger = new FakeLedger(claimPrefix, ledgers);
    this.engine = new Engine(
      nodeSet,
      { claimPrefix, grace: 30, ...settings },
      {
        clock,
        site,
        ledger: this.ledger,
        take: (steps) => this.onTake?.(steps),
        launch: (assignment, emit) => {
          const attempt = new FakeAttempt(assignment, this.behaviourOf(assignment), clock, emit);
          attempts.push(attempt);
          return attempt;
        },
      },
      (event) => {
        this.log.push(event);
        job.onEvent(event, this);
      },
    );
    this.ended = clock.settle().then(async () => (this.code = await this.engine.run()));
    const note = () => {
      this.hasEnded = true;
    };
    this.ended.then(note, note);
  }

  /** Each step's last word so far. */
  get states(): Record<string, string> {
    return Object.fromEntries(
      this.log.flatMap((event) => {
        if (event.type === 'skipped') return event.steps.map(({ name }) => [name, 'skipped']);
        return event.type === 'ended' && !event.retry ? [[event.step.name, event.outcome.state]] : [];
      }),
    );
  }

  submit(specs: Record<string, StepSpec>): void {
    const steps = Object.entries(specs).map(([name, spec]) => {
      const shape = shapeOf({ ranks: spec.ranks ?? 1, ...spec.shape });
      const step = stepOf(this.steps.size, name, shape, spec.options);
      step.afterAny = spec.afterAny?.map((other) => this.indexOf(other));
      step.after = [...(spec.after ?? []).map((other) => this.indexOf(other)), ...(step.afterAny ?? [])];
      step.uses = spec.uses?.map((other) => this.indexOf(other));
      this.steps.set(name, step);
      this.specs.set(step, spec);
      return step;
    });
    this.engine.submit(steps);
  }

  cancel(name: string): boolean {
    return this.engine.cancel(this.indexOf(name));
  }

  /** Moves the clock to the run's end, and returns its exit code. */
  async finish(): Promise<number> {
    await this.job.clock.advance(LONGEST_RUN_SECONDS, () => this.hasEnded);
    if (!this.hasEnded) throw new Error('the run does not end');
    return this.ended;
  }

  events<Type extends EngineEvent['type']>(type: Type): Extract<EngineEvent, { type: Type }>[] {
    return this.log.filter((event): event is Extract<EngineEvent, { type: Type }> => event.type === type);
  }

  /** How the step's last attempt ended. */
  endOf(name: string): Extract<EngineEvent, { type: 'ended' }> | undefined {
    return this.events('ended').findLast(({ step }) => step.name === name);
  }

  private indexOf(name: string): number {
    const step = this.steps.get(name);
    if (!step) throw new Error(`there is no step ${name}`);
    return step.index;
  }

  private behaviourOf(assignment: Assignment): Behaviour {
    const spec = this.specs.get(assignment.step);
    const earlier = this.job.attemptsOf(assignment.step.name).length;
    return { ...spec, ...spec?.first?.[earlier], ...this.job.onLaunch(assignment) };
  }
}

/** `count` steps named `prefix` and a number. */
export function many(
  prefix: string,
  count: number,
  spec: StepSpec | ((n: number) => StepSpec),
): Record<string, StepSpec> {
  const specOf = typeof spec === 'function' ? spec : () => spec;
  return Object.fromEntries(Array.from({ length: count }, (_, n) => [`${prefix}${n}`, specOf(n)]));
}
