import { groupBy, unique } from '../../base/lists.ts';
import { bashCommand, quote } from '../../base/shell.ts';
import { PROBE_NAME } from '../../base/step-names.ts';
import { tagged } from '../../probe/session.ts';
import { piece } from '../../shell/scripts.ts';
import type { GpuProbes } from '../probes.ts';
import { type ProcessFacts, processFactsIn } from '../processes.ts';
import { askingTool, CHOOSE_TOOL } from '../reading.ts';
import type { Daemon } from './daemon.ts';

interface Client extends ProcessFacts {
  host: string;
  pid: number;
  server: string;
  pipe: string;
}

/** Before Volta, MPS does not keep its clients' memory apart. */
const LEAST_CAPABILITY = 7;

// Drivers before 510 do not know this field, and their GPUs are given the benefit of the doubt.
const CAPABILITIES = ['--query-gpu=uuid,compute_cap', '--format=csv,noheader,nounits'];

/** Returns a function that says why MPS cannot serve a GPU, if it cannot. */
export async function findObstacles(
  probes: GpuProbes,
  hosts: string[],
): Promise<(host: string, uuid: string) => string | undefined> {
  const capabilities = askingTool('capability', CAPABILITIES);
  const script = `${piece('find_mps_program')} && echo 'control found' && ${CHOOSE_TOOL} && ${capabilities}`;
  const { answers, failures } = await probes.ask(hosts, script);
  return (host, uuid) => {
    const lines = answers.get(host);
    if (!lines) return failures.get(host);
    if (!lines.includes('control found')) return 'nvidia-cuda-mps-control is not on PATH';
    const [capability] = tagged(lines, `capability ${uuid},`);
    return Number(capability) < LEAST_CAPABILITY
      ? `the GPU has compute capability ${capability}, and before 7.0 MPS does not keep steps' memory apart`
      : undefined;
  };
}

/** Makes the run a user of these daemons, tells their other users what it has noted, and updates their states. */
export async function checkDaemons(probes: GpuProbes, run: string, daemons: Daemon[]): Promise<void> {
  const notes = new Map(daemons.map((daemon) => [daemon, daemon.takeNotes()]));
  const checking = (daemon: Daemon) => {
    const [noted = '', judged] = [notes.get(daemon)?.join(';'), daemon.judged.splice(0).join(' ')];
    return `run=${run} uuid=${quote(daemon.uuid)} notes=${quote(noted)} judged=${quote(judged)}; check_daemon`;
  };
  const { answers, failures } = await askOfEach(probes, daemons, checking, 'check_daemon');
  for (const [daemon, sent] of notes) {
    const lines = tagged(answers.get(daemon.host) ?? [], daemon.uuid);
    const servers = tagged(lines, 'server').map((line) => line.split(' '));
    const state = {
      obstacle: failures.get(daemon.host) ?? tagged(lines, 'unusable')[0],
      pipe: tagged(lines, 'pipe')[0] || undefined,
      folder: tagged(lines, 'folder')[0],
      unjudged: tagged(lines, 'unjudged'),
      servers: servers.map(([pid = '']) => pid),
      isFaulted: servers.some(([, status]) => status === 'FAULT'),
      loggedFaults: tagged(lines, 'logged').length,
      // The run was taken for dead while its shell was being replaced.
      notes: tagged(lines, 'noted').filter((note) => note !== `killed ${run}`),
    };
    daemon.update(state, sent.length);
  }
}

/** Nothing where a node does not answer. */
export async function listClients(probes: GpuProbes, daemons: Daemon[]): Promise<Client[] | undefined> {
  const running = daemons.filter(({ state }) => state?.pipe);
  const listing = ({ state }: Daemon) => `pipe=${quote(state?.pipe ?? '')}; list_clients`;
  const { answers, failures } = await askOfEach(probes, running, listing, 'list_clients');
  if (failures.size > 0) return undefined;
  return [...answers].flatMap(([host, lines]) =>
    tagged(lines, 'client').map((line) => {
      const [, pid, server = '', pipe = ''] = /^(\d+) (\S+) (.*)/.exec(line) ?? [];
      return { host, pid: Number(pid), server, pipe, ...processFactsIn(lines, Number(pid)) };
    }),
  );
}

/** Ends their GPU work, after which they can be killed. Returns whether the daemons say that they have. */
export async function terminateClients(probes: GpuProbes, clients: Client[]): Promise<boolean> {
  const ending = ({ pipe, server, pid }: Client) =>
    `pipe=${quote(pipe)}; echo "ended ${pid} $(control terminate_client ${quote(server)} ${pid})"`;
  const { answers } = await askOfEach(probes, clients, ending);
  return clients.every(({ host, pid }) => answers.get(host)?.includes(`ended ${pid} 0`));
}

export async function leaveDaemons(probes: GpuProbes, run: string, daemons: Daemon[]): Promise<void> {
  await askOfEach(
    probes,
    daemons,
    ({ uuid }) => `run=${run} uuid=${quote(uuid)}; leave_daemon`,
    'leave_daemon',
  );
}

/** The command that runs these daemons on the node whose name the word of bash `host` gives. */
export function keeperCommand(host: string, daemons: Daemon[]): string[] {
  const script = `host=${host}; ${defining('control')}; ${piece('keep_daemons')}`;
  return bashCommand(script, PROBE_NAME, ...daemons.map(({ host, uuid }) => `${host}=${uuid}`));
}

/** Runs each item's line on its own node. The lines may call `control`, and the piece that `called` names. */
function askOfEach<T extends { host: string }>(
  probes: GpuProbes,
  items: T[],
  lineOf: (item: T) => string,
  ...called: string[]
) {
  const byHost = groupBy(items, ({ host }) => host);
  const cases = [...byHost].map(([host, own]) => `${quote(host)}) ${unique(own.map(lineOf)).join('; ')};;`);
  const setUp = [piece('find_mps_program'), ...['control', ...called].map(defining)].join('; ');
  return probes.ask(byHost.keys(), `${setUp}; case $host in ${cases.join(' ')} esac`);
}

function defining(name: string): string {
  return `${name}() { ${piece(name)}; }`;
}
