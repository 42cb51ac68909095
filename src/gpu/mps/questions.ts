import { groupBy, unique } from '../../base/lists.ts';
import { bashCommand, quote } from '../../base/shell.ts';
import { PROBE_NAME } from '../../base/step-names.ts';
import { tagged } from '../../probe/session.ts';
import { piece } from '../pieces.ts';
import type { GpuProbes } from '../probes.ts';
import { type ProcessFacts, processFactsIn, UNKNOWN_PROCESS } from '../processes.ts';
import { askingTool, CHOOSE_TOOL } from '../reading.ts';

export interface GpuOnNode {
  host: string;
  uuid: string;
}

/** One GPU's daemon, as its node tells of it. */
export interface DaemonState {
  /** Why it cannot be had, or asked. */
  obstacle?: string;
  /** The folder at which it answers. Absent while none does. */
  pipe?: string;
  folder?: string;
  /** The ranks that have ended, of which it is not yet known whether that did harm. */
  unjudged: string[];
  servers: string[];
  /** A server has met a fatal fault, and takes no client until the old ones have left. */
  isFaulted: boolean;
  /** How many such faults its log has, and what the runs that use it have noted. */
  loggedFaults: number;
  notes: string[];
}

export interface Client extends ProcessFacts {
  host: string;
  pid: number;
  server: string;
  pipe: string;
}

/** Before Volta, MPS does not keep its clients' memory apart. */
const LEAST_CAPABILITY = 7;

const CONTROL = `control() { ${piece('control')}; }`;
const SET_UP = `${piece('find_mps_program')}; ${CONTROL}`;

/** Returns a function that says why MPS cannot serve a GPU, if it cannot. */
export async function findObstacles(
  probes: GpuProbes,
  hosts: string[],
): Promise<(gpu: GpuOnNode) => string | undefined> {
  // Drivers before 510 do not know this field, and their GPUs are given the benefit of the doubt.
  const capabilities = askingTool('capability', [
    '--query-gpu=uuid,compute_cap',
    '--format=csv,noheader,nounits',
  ]);
  const script = `${piece('find_mps_program')} && echo 'control found' && ${CHOOSE_TOOL} && ${capabilities}`;
  const { answers, failures } = await probes.ask(hosts, script);
  return ({ host, uuid }) => {
    const lines = answers.get(host);
    if (!lines) return failures.get(host);
    if (!lines.includes('control found')) return 'nvidia-cuda-mps-control is not on PATH';
    const [capability] = tagged(lines, `capability ${uuid},`);
    return Number(capability) < LEAST_CAPABILITY
      ? `the GPU has compute capability ${capability}, and before 7.0 MPS does not keep steps' memory apart`
      : undefined;
  };
}

/** Makes the run a user of these GPUs' daemons, adds each one's `notes`, and returns a function that gives its state. */
export async function checkDaemons(
  probes: GpuProbes,
  run: string,
  gpus: (GpuOnNode & { notes: string[]; judged: string[] })[],
): Promise<(gpu: GpuOnNode) => DaemonState> {
  const { answers, failures } = await askOfEach(
    probes,
    `run=${run}; check() { ${piece('check_daemon')}; }`,
    gpus,
    ({ uuid, notes, judged }) =>
      `uuid=${quote(uuid)} notes=${quote(notes.join(';'))} judged=${quote(judged.join(' '))}; check`,
  );
  return ({ host, uuid }) => {
    const lines = tagged(answers.get(host) ?? [], uuid);
    const servers = tagged(lines, 'server').map((line) => line.split(' '));
    return {
      obstacle: failures.get(host) ?? tagged(lines, 'unusable')[0],
      pipe: tagged(lines, 'pipe')[0] || undefined,
      folder: tagged(lines, 'folder')[0],
      unjudged: tagged(lines, 'unjudged'),
      servers: servers.map(([pid = '']) => pid),
      isFaulted: servers.some(([, status]) => status === 'FAULT'),
      loggedFaults: tagged(lines, 'logged').length,
      // The run was taken for dead while its shell was being replaced.
      notes: tagged(lines, 'noted').filter((note) => note !== `killed ${run}`),
    };
  };
}

/** Nothing where a node does not answer. */
export async function listClients(
  probes: GpuProbes,
  daemons: { host: string; pipe: string }[],
): Promise<Client[] | undefined> {
  const list = `list() { ${piece('list_clients')}; }`;
  const { answers, failures } = await askOfEach(
    probes,
    list,
    daemons,
    ({ pipe }) => `pipe=${quote(pipe)}; list`,
  );
  if (failures.size > 0) return undefined;
  return [...answers].flatMap(([host, lines]) => {
    const facts = processFactsIn(lines);
    return tagged(lines, 'client').map((line) => {
      const [, pid, server = '', pipe = ''] = /^(\d+) (\S+) (.*)/.exec(line) ?? [];
      return { host, pid: Number(pid), server, pipe, ...(facts.get(Number(pid)) ?? UNKNOWN_PROCESS) };
    });
  });
}

/** Ends their GPU work, after which they can be killed. Returns whether the daemons say that they have. */
export async function terminateClients(probes: GpuProbes, clients: Client[]): Promise<boolean> {
  const { answers } = await askOfEach(
    probes,
    ':',
    clients,
    ({ pipe, server, pid }) =>
      `pipe=${quote(pipe)}; echo "ended ${pid} $(control terminate_client ${quote(server)} ${pid})"`,
  );
  return clients.every(({ host, pid }) => answers.get(host)?.includes(`ended ${pid} 0`));
}

export async function leaveDaemons(probes: GpuProbes, run: string, gpus: GpuOnNode[]): Promise<void> {
  const leave = `run=${run}; leave() { ${piece('leave_daemon')}; }`;
  await askOfEach(probes, leave, gpus, ({ uuid }) => `uuid=${quote(uuid)}; leave`);
}

/** The command that runs these GPUs' daemons on the node whose name the word of bash `host` gives. */
export function keeperCommand(host: string, gpus: GpuOnNode[]): string[] {
  const script = `host=${host}; ${CONTROL}; ${piece('keep_daemons')}`;
  return bashCommand(script, PROBE_NAME, ...gpus.map(({ host, uuid }) => `${host}=${uuid}`));
}

/** Runs each item's line on its own node, after `definitions`. */
function askOfEach<T extends { host: string }>(
  probes: GpuProbes,
  definitions: string,
  items: T[],
  lineOf: (item: T) => string,
) {
  const byHost = groupBy(items, ({ host }) => host);
  const cases = [...byHost].map(([host, own]) => `${quote(host)}) ${unique(own.map(lineOf)).join('; ')};;`);
  return probes.ask(byHost.keys(), `${SET_UP}; ${definitions}; case $host in ${cases.join(' ')} esac`);
}
