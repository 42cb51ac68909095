import { createInterface } from 'node:readline';
import type { Allocation } from '../allocation/allocation.ts';
import { foldHosts } from '../base/hostlist.ts';
import { addTo, unique } from '../base/lists.ts';
import { bashCommand, quote } from '../base/shell.ts';
import { PROBE_NAME } from '../base/step-names.ts';
import type { Environment } from '../base/tool.ts';
import { duration, printable } from '../base/words.ts';
import { cleaning } from '../launchers/environment.ts';
import { oneLine } from '../launchers/launcher.ts';
import { sharedFlags } from '../launchers/srun/command.ts';
import { type Child, startChild } from '../process/child.ts';

export type Replies = { ok: true; lines: Map<string, string[]> } | { ok: false; reason: string };

const END = '\x04';

/** Runs each line of its input, and answers under the node's name. */
const agent = (host: string) =>
  oneLine(`
    trap '' USR1 USR2; host=${host};
    while IFS= read -r question; do
      eval "$question" </dev/null 2>&1 | while IFS= read -r line || [[ $line ]]; do printf '%s %s\\n' "$host" "$line"; done;
      printf '%s \\004\\n' "$host";
    done`);

/**
 * A shell on each of some nodes, for looking at processes and GPUs there. It is one shared step that
 * stays open, so that asking again costs the controller nothing. On this node it is no step at all.
 */
export class Probe {
  private child?: Child;
  private hosts: string[] = [];
  private hear?: (line: string) => void;
  private complaint = '';
  private queue: Promise<unknown> = Promise.resolve();

  /** With `gpuFlag`, the shells see GPUs as a step with that flag does. */
  constructor(
    private readonly allocation: Allocation,
    private readonly env: Environment,
    private readonly gpuFlag?: string,
  ) {}

  /** Runs one line of bash on at least `hosts`. */
  ask(hosts: string[], script: string, timeoutSeconds = 30): Promise<Replies> {
    const replies = this.queue.then(() => this.askNow(unique(hosts), script, timeoutSeconds));
    this.queue = replies;
    return replies;
  }

  /** An idle shell ends with its input. A busy one, whose answer is no longer wanted, is killed. */
  async close(): Promise<void> {
    const { child } = this;
    this.child = undefined;
    child?.stdin?.end();
    const timer = setTimeout(() => child?.signal('SIGKILL'), this.hear ? 0 : 2000);
    if (this.hear) child?.signal('SIGTERM');
    await child?.exited;
    clearTimeout(timer);
  }

  private async askNow(hosts: string[], script: string, timeoutSeconds: number): Promise<Replies> {
    const covered = new Set(this.hosts);
    if (this.child && hosts.some((host) => !covered.has(host))) {
      await this.close();
      hosts = unique([...this.hosts, ...hosts]);
    }
    const child = this.child ?? this.open(hosts);
    const lines = new Map<string, string[]>();
    let timer: NodeJS.Timeout | undefined;
    const replies = await new Promise<Replies>((done) => {
      let awaited = this.hosts.length;
      this.hear = (line) => {
        const cut = line.indexOf(' ');
        if (line.slice(cut + 1) !== END) addTo(lines, line.slice(0, cut), line.slice(cut + 1));
        else if (--awaited === 0) done({ ok: true, lines });
      };
      timer = setTimeout(done, timeoutSeconds * 1000, {
        ok: false,
        reason: `no answer in ${duration(timeoutSeconds)}`,
      });
      this.gone = () => done({ ok: false, reason: this.complaint || 'the shell there ended' });
      child.stdin?.write(`${script}\n`);
    });
    clearTimeout(timer);
    if (replies.ok) this.hear = undefined;
    // Before 22.05 a shared step keeps exclusive ones off its cores.
    if (!replies.ok || !this.allocation.release.sharesAll) await this.close();
    return replies;
  }

  private gone = (): void => {};

  private open(hosts: string[]): Child {
    const [only = '', other] = hosts;
    const isHere =
      this.allocation.kind === 'local' ||
      (!this.gpuFlag && other === undefined && only === this.env.SLURMD_NODENAME);
    const srun = [
      'srun',
      ...sharedFlags(this.allocation),
      this.gpuFlag ?? '--gres=none',
      ...[
        `--nodes=${hosts.length}`,
        `--ntasks=${hosts.length}`,
        '--distribution=cyclic',
        `--nodelist=${foldHosts(hosts)}`,
      ],
      ...[
        '--mpi=none',
        '--export=ALL',
        '--input=all',
        '--kill-on-bad-exit=1',
        '--immediate=10',
        `--job-name=${PROBE_NAME}`,
      ],
    ];
    const command = isHere
      ? bashCommand(agent(quote(only)), PROBE_NAME)
      : [...srun, ...bashCommand(agent('$SLURMD_NODENAME'), PROBE_NAME)];
    const env = {
      ...this.env,
      ...cleaning(this.env),
      SLURM_LABELIO: undefined,
      SLURM_UNBUFFEREDIO: undefined,
    };
    const child = startChild(command, { env, stdio: ['pipe', 'pipe', 'pipe'] });
    const [, out, err] = child.streams;
    [this.child, this.hosts, this.complaint] = [child, hosts, ''];
    child.stdin?.on('error', () => {});
    if (out) createInterface(out).on('line', (line) => this.child === child && this.hear?.(line));
    err?.on('data', (bytes: Buffer) => {
      this.complaint ||= printable(bytes.toString().split('\n')[0] ?? '');
    });
    void child.drained.then(() => {
      if (this.child && this.child !== child) return;
      this.child = undefined;
      this.gone();
    });
    return child;
  }
}
