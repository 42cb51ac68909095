import { createInterface } from 'node:readline';
import { addTo } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { duration, printable } from '../base/words.ts';
import { type Child, startChild } from '../process/child.ts';

const END = '\x04';

export interface Round {
  /** Of the nodes that answered in full. */
  lines: Map<string, string[]>;
  /** Why the others did not. */
  fault?: { reason: string; isTimeout: boolean };
}

/** One open shell on each of `hosts`, spoken to through one command's input and output. */
export class Session {
  isOver = false;
  /** What the command wrote to standard error. */
  readonly complaints: string[] = [];
  private readonly child: Child;
  private hear?: (line: string) => void;
  private onEnd?: () => void;

  constructor(
    readonly hosts: string[],
    command: string[],
    env: Environment,
  ) {
    this.child = startChild(command, { env, stdio: ['pipe', 'pipe', 'pipe'] });
    const [, out, err] = this.child.streams;
    this.child.stdin?.on('error', () => {});
    if (out) createInterface(out).on('line', (line) => this.hear?.(line));
    if (err)
      createInterface(err).on('line', (line) => this.complaints.length < 100 && this.complaints.push(line));
    void this.child.drained.then(() => {
      this.isOver = true;
      this.onEnd?.();
    });
  }

  async ask(script: string, timeoutSeconds: number): Promise<Round> {
    const [heard, lines] = [new Map<string, string[]>(), new Map<string, string[]>()];
    let timer: NodeJS.Timeout | undefined;
    const fault = await new Promise<Round['fault']>((done) => {
      this.hear = (line) => {
        const host = line.slice(0, line.indexOf(' '));
        const text = line.slice(host.length + 1);
        if (text !== END) addTo(heard, host, text);
        else if (lines.set(host, heard.get(host) ?? []).size === this.hosts.length) done(undefined);
      };
      timer = setTimeout(done, timeoutSeconds * 1000, {
        reason: `no answer in ${duration(timeoutSeconds)}`,
        isTimeout: true,
      });
      this.onEnd = () =>
        done({ reason: printable(this.complaints[0] ?? 'the shell there ended'), isTimeout: false });
      this.child.stdin?.write(`${script}\n`);
    });
    clearTimeout(timer);
    if (!fault) this.hear = undefined;
    return { lines, fault };
  }

  /** An idle shell ends with its input. A busy one, whose answer is no longer wanted, is killed. */
  async close(): Promise<void> {
    const { child, hear: isBusy } = this;
    child.stdin?.end();
    if (this.isOver) return;
    if (isBusy) child.signal('SIGTERM');
    const timer = setTimeout(() => child.signal('SIGKILL'), isBusy ? 200 : 2000);
    await child.exited;
    clearTimeout(timer);
  }
}
