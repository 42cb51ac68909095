import { createInterface } from 'node:readline';
import type { Allocation } from '../allocation/allocation.ts';
import { bashCommand } from '../base/shell.ts';
import { PROBE_NAME } from '../base/step-names.ts';
import type { Environment } from '../base/tool.ts';
import { printable } from '../base/words.ts';
import { type Child, startChild } from '../process/child.ts';
import { piece } from '../shell/scripts.ts';
import { onEachNode, probeEnvironment } from './probe.ts';

/** Steps start and end without its answer after this long. */
const PATIENCE_MS = 3000;

/**
 * A shared step that only tells when it gets a signal. Slurm sends a job's signal to every step, so this one stands
 * for the ranks, which may be anything and tell nobody.
 */
export class SignalListener {
  private readonly child: Child;
  private readonly waiting = new Map<string, () => void>();
  private questions = 0;
  private isOver = false;

  constructor(
    signals: NodeJS.Signals[],
    allocation: Allocation,
    env: Environment,
    on: { signalled: (signal: NodeJS.Signals) => void; lost: (reason: string) => void },
  ) {
    const here = allocation.nodes.find(({ name }) => name === env.SLURMD_NODENAME) ?? allocation.nodes[0];
    const shell = bashCommand(piece('listen_for_signal'), PROBE_NAME, ...signals);
    const [command = []] = onEachNode([here?.name ?? ''], allocation, shell);
    this.child = startChild(command, { env: probeEnvironment(env), stdio: ['pipe', 'pipe', 'pipe'] });
    const [, out, err] = this.child.streams;
    let complaint: string | undefined;
    this.child.stdin?.on('error', () => {});
    if (out)
      createInterface(out).on('line', (line) =>
        line.startsWith('SIG') ? on.signalled(line as NodeJS.Signals) : this.waiting.get(line)?.(),
      );
    if (err)
      createInterface(err).on('line', (line) => {
        complaint ??= line;
      });
    void this.child.drained.then(() => {
      if (!this.isOver) on.lost(printable(complaint ?? 'its step ended'));
      this.isOver = true;
      for (const done of this.waiting.values()) done();
    });
  }

  /** Settles once it listens, and has told of every signal that it has got by now. */
  catchUp(): Promise<void> {
    if (this.isOver) return Promise.resolve();
    const question = String(this.questions++);
    return new Promise((settle) => {
      const done = () => {
        clearTimeout(timer);
        this.waiting.delete(question);
        settle();
      };
      const timer = setTimeout(done, PATIENCE_MS);
      this.waiting.set(question, done);
      this.child.stdin?.write(`${question}\n`);
    });
  }

  async close(): Promise<void> {
    this.isOver = true;
    this.child.stdin?.end();
    const timer = setTimeout(this.child.signal, PATIENCE_MS, 'SIGKILL');
    await this.child.exited;
    clearTimeout(timer);
  }
}
