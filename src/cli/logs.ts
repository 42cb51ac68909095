import { statSync } from 'node:fs';
import { EXIT, errorCode, Refusal } from '../base/errors.ts';
import { expandHosts } from '../base/hostlist.ts';
import { unique } from '../base/lists.ts';
import { signalCode } from '../base/signals.ts';
import { didYouMean } from '../base/suggest.ts';
import { say } from '../base/voice.ts';
import { listed, shown } from '../base/words.ts';
import { type FoundRun, isGoing, watchRun } from '../campaign/live-watch.ts';
import { HOW_TO_FIND, ownRuns, type RunSearch, runsIn } from '../campaign/own-runs.ts';
import { FileFollower } from '../control/follow.ts';
import { pathOf } from '../launchers/outputs.ts';
import { runFoldersIn } from '../record/folders.ts';
import type { RecordedAttempt } from '../record/read.ts';
import { LOGS_OPTIONS } from '../request/options.ts';
import { optionsOf } from './options.ts';
import type { Invocation } from './parser.ts';

interface Found {
  run: FoundRun;
  index: number;
}

export async function logsCommand(invocation: Invocation): Promise<number> {
  const { argument: name } = invocation;
  if (name === undefined)
    throw new Refusal('there is no step to show. Give its name, as costep status shows it.');
  const options = await optionsOf(LOGS_OPTIONS, invocation);
  const found = await findStep(name, await ownRuns(options));
  if (found.run.series === 'srun') {
    throw new Refusal(
      `${name} is an srun line, whose output costep leaves to srun. Read its -o file, or the job's output.`,
      EXIT.notHeld,
    );
  }
  const follower = new FileFollower(write);
  try {
    const last = options.follow && (await isGoing(found.run)) ? await follow(found, name, follower) : found;
    return await printRest(last, name, follower);
  } catch (error) {
    if (errorCode(error) === 'EPIPE') return signalCode('SIGPIPE');
    throw error;
  }
}

/** The newest run that has the step. Where that run passed it over, the run that did the work. */
async function findStep(name: string, { groups, where }: RunSearch): Promise<Found> {
  const known = new Set<string>();
  for (const group of groups) {
    for (const run of group) {
      const index = run.steps.findIndex((step) => step.name === name);
      if (index >= 0) return lastTried({ run, index });
      for (const step of run.steps) known.add(step.name);
    }
  }
  if (known.size === 0) throw new Refusal(`there is no run of yours ${where}. ${HOW_TO_FIND}`);
  throw new Refusal(
    `no step is named ${shown(name)} ${where}.${didYouMean(name, known) || ` There are ${listed([...known])}.`}`,
  );
}

function lastTried(found: Found): Found {
  const { key, kept, leftOut } = found.run.steps[found.index] ?? {};
  if (!kept && !leftOut) return found;
  for (const run of runsIn([found.run.folder, ...runFoldersIn('.')])) {
    const index = run.steps.findIndex((step) => step.key === key);
    if (lastAttempt({ run, index })) return { run, index };
  }
  return found;
}

/** Prints the step's files as they grow, through its retries, and returns once it has ended. */
async function follow(found: Found, name: string, follower: FileFollower): Promise<Found> {
  const { index } = found;
  let { run } = found;
  let said: string | undefined;
  for await ({ run } of watchRun(found.run)) {
    if (run.steps[index]?.outcome || run.steps[index]?.leftOut) break;
    const attempt = lastAttempt({ run, index });
    const paths = filesOf(attempt);
    await follower.catchUp(paths);
    const why = paths.length > 0 ? undefined : whyNoFile(name, attempt);
    if (why && why !== said) say(`${why}; waiting`);
    said = why ?? said;
  }
  return { run, index };
}

async function printRest(found: Found, name: string, follower: FileFollower): Promise<number> {
  const attempt = lastAttempt(found);
  const paths = filesOf(attempt);
  const missing = await follower.catchUp(paths);
  if (missing.length > 0) say(`${listed(missing)} cannot be found from here`);
  if (paths.length > missing.length) return 0;
  if (attempt?.lastLines?.length) {
    say(
      `these are the last lines of ${name}; ${paths.length > 0 ? 'the record has no more' : '-o keeps all'}`,
    );
    await write(`${attempt.lastLines.join('\n')}\n`);
    return 0;
  }
  const { outcome, leftOut } = found.run.steps[found.index] ?? {};
  if (paths.length > 0) return EXIT.notHeld;
  if (attempt?.outcome) say(`${name} has no output file, and the record has none of its lines; -o keeps all`);
  else if (outcome?.detail) say(`${name} did not run: ${outcome.detail}`);
  else if (leftOut) say(`${name} did not run: it is left out, by --only or because it was cancelled`);
  else say(whyNoFile(name, attempt));
  return EXIT.notHeld;
}

function whyNoFile(name: string, attempt: RecordedAttempt | undefined): string {
  if (attempt?.begunAt === undefined) return `${name} has not started`;
  return `${name} has no -o, so it writes to the run's own output, and the record gets its last lines when it ends`;
}

function lastAttempt({ run, index }: Found): RecordedAttempt | undefined {
  const attempts = run.attempts.filter(({ step }) => step === index);
  return attempts.findLast(({ begunAt }) => begunAt !== undefined) ?? attempts.at(-1);
}

/** One file, or one for each rank or node. What is no plain file, such as /dev/null, keeps nothing to show. */
function filesOf(attempt: RecordedAttempt | undefined): string[] {
  const pattern = attempt?.outputs ?? attempt?.output;
  if (!attempt || !pattern) return [];
  const isPlain = (path: string) => statSync(path, { throwIfNoEntry: false })?.isFile();
  const file = { pattern, perRank: true };
  if (isPlain(pattern)) return [pattern];
  const nodes = new Map(attempt.shares.map(({ host }, n) => [host, n]));
  const paths = expandHosts(attempt.hosts).map((host, t) =>
    pathOf(file, { t, n: nodes.get(host), N: host.replace(/\..*/, ''), s: attempt.stepId }),
  );
  return unique(paths).filter((path) => isPlain(path) !== false);
}

function write(bytes: Buffer | string): Promise<void> {
  return new Promise((resolve, reject) =>
    process.stdout.write(bytes, (error) => (error ? reject(error) : resolve())),
  );
}
