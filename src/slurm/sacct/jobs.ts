import { addTo } from '../../base/lists.ts';
import type { Holding } from '../tres.ts';
import type { Row } from './row.ts';

/** One time that a job ran. A requeued job has several. */
export interface AccountedJob {
  id: string;
  /** The job's own record. */
  row?: Row;
  /** Its numbered steps. batch, extern and interactive hold nothing against other steps. */
  steps: Row[];
  /** An ID was cut so short that a step cannot be told from the batch script, or from another job's. */
  hasCutIds?: true;
}

const MPI_DAEMON = /^([op]rted$|hydra_)/;
const RESIZING = 'RESIZING';
const NOT_A_STEP = /^(batch|extern|interacti(ve|\+))$/;

/** Sorts rows into jobs, in the order in which they first appear. */
export function jobsOf(rows: readonly Row[]): AccountedJob[] {
  const jobs: Gathering[] = [];
  const latest = new Map<string, Gathering>();
  const open = (id: string) => {
    const job: Gathering = { id, components: new Map(), steps: new Map() };
    jobs.push(job);
    latest.set(id, job);
    return job;
  };
  for (const printed of rows) {
    const id = fullestId(printed);
    const [, jobId = id, component = '', step] = /^([^.+]+)(\+\d+)?(?:\.(.*))?/.exec(id) ?? [];
    const job = latest.get(jobId) ?? open(jobId);
    const reopen = () => open(jobId);
    // "1234567_100+" is a step of 1234567_100 if that job came before it; otherwise the job's own ID is cut.
    const isStep =
      step !== undefined || (id.endsWith('+') && job.components.has(component) && !job.hasCutIds);
    if (isStep) addStep(job, { ...printed, id }, step ?? '', reopen);
    else addComponent(job, printed, component, reopen);
  }
  return jobs.map(finished);
}

interface Gathering extends Pick<AccountedJob, 'id' | 'hasCutIds'> {
  components: Map<string, Row>;
  /** By ID, so that a table pasted twice counts once. */
  steps: Map<string, Row>;
  externCpus?: number;
}

function fullestId({ id, rawId }: Row): string {
  return id.endsWith('+') && rawId && !rawId.endsWith('+') ? rawId : id;
}

/** `reopen` starts the record of the job's next time. */
function addComponent(job: Gathering, row: Row, component: string, reopen: () => Gathering): void {
  const isCut = fullestId(row).endsWith('+');
  if (isCut) job.hasCutIds = true;
  const before = job.components.get(component);
  // A job that loses a node gets a second record, and goes on.
  const whole =
    before?.state === RESIZING
      ? { ...row, start: before.start, hosts: before.hosts, holding: before.holding }
      : row;
  const home = !isCut && isAnotherRun(before, whole) ? reopen() : job;
  home.components.set(component, whole);
}

function addStep(job: Gathering, row: Row, step: string, reopen: () => Gathering): void {
  const isNumbered = /^\d/.test(step);
  if (/^[a-z]/i.test(step) || (!isNumbered && NOT_A_STEP.test(row.name ?? ''))) {
    // In ReqCPUS only the extern step shows all the CPUs that the job was given.
    if (step.startsWith('e')) job.externCpus = row.holding.cpus;
    return;
  }
  if (!isNumbered && !row.name) job.hasCutIds = true;
  const key = row.id.endsWith('+') ? `${row.id} ${job.steps.size}` : row.id;
  const home = isAnotherRun(job.steps.get(key), row) ? reopen() : job;
  home.steps.set(key, row.state === RESIZING ? { ...row, isCutAtResize: true } : row);
}

function isAnotherRun(before: Row | undefined, row: Row): boolean {
  if (before?.state?.startsWith('REQUEUE') && row.state !== before.state) return true;
  return before?.start !== undefined && row.start !== undefined && before.start !== row.start;
}

function finished({ id, components, steps, hasCutIds, externCpus = 0 }: Gathering): AccountedJob {
  const whole = components.size > 0 ? [...components.values()].reduce(joined) : undefined;
  const row = whole && {
    ...whole,
    holding: { ...whole.holding, cpus: Math.max(whole.holding.cpus ?? 0, externCpus) || undefined },
  };
  // A step whose node or controller failed can stay RUNNING after its job has ended.
  const ended = (step: Row) =>
    step.running && row?.end && !row.running ? { ...step, running: false, end: row.end } : step;
  const dated = (step: Row): Row =>
    step.start !== undefined &&
    step.start === row?.start &&
    (step.isBilled ?? MPI_DAEMON.test(step.name ?? ''))
      ? { ...step, hasJobsStart: true }
      : step;
  const joinedSteps = joinComponents([...steps.values()]);
  return { id, row, hasCutIds, steps: joinedSteps.map(ended).map(dated) };
}

/** One `srun a : b` leaves a record for each component: 7+0.0 and 7+1.0, or 7.0+0 and 7.0+1. */
function joinComponents(steps: Row[]): Row[] {
  const byNumber = new Map<string | Row, Row[]>();
  for (const step of steps)
    addTo(byNumber, /\+\d/.test(step.id) ? step.id.replace(/\+\d+/g, '') : step, step);
  return [...byNumber.values()].flatMap((parts) => {
    const [first] = parts as [Row];
    const isTwin = ({ name, start = 0 }: Row) =>
      name === first.name && Math.abs(start - (first.start ?? 0)) <= 1;
    return /\.\d+\+\d/.test(first.id) || parts.every(isTwin) ? [parts.reduce(joined)] : parts;
  });
}

function joined(a: Row, b: Row): Row {
  const total = (x?: number, y?: number) => (x === undefined || y === undefined ? undefined : x + y);
  const held = (key: keyof Holding) => total(a.holding[key], b.holding[key]);
  return {
    ...(b.exitCode && !a.exitCode ? { ...b, id: a.id } : a),
    end: a.end && b.end && Math.max(a.end, b.end),
    running: a.running || b.running,
    hosts: a.hosts && b.hosts && `${a.hosts},${b.hosts}`,
    ranks: total(a.ranks, b.ranks),
    holding: { cpus: held('cpus'), memoryMiB: held('memoryMiB'), gpus: held('gpus'), nodes: held('nodes') },
  };
}
