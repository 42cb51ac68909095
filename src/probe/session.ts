import { createInterface } from 'node:readline';
import { addTo } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { duration, printable } from '../base/words.ts';
import { type Child, startChild } from '../process/child.ts';

const END = '\x04';

export interface ProbeRound {
  /** The answer of each node that answered in full. */
  lines: Map<string, string[]>;
  /** Why the others did not. */
  fault?: { reason: string; isTimeout: boolean };
}

/** The lines of an answer that start with the word `tag`, less that word. */
export function tagged(lines: readonly string[], tag: string): string[] {
  return lines.flatMap((line) => (line.startsWith(`${tag} `) ? [line.slice(tag.length + 1)] : []));
}

/** One open shell on each of `hosts`, spoken to through the input and output of the commands that start them. */
export class Session {
  isOver = false;
  /** What the commands wrote to standard error. */
  readonly complaints: string[] = [];
  private readonly children: Child[];
  private hear?: (line: string) => void;
  private onEnd?: () => void;

  constructor(
    readonly hosts: string[],
    commands: string[][],
    env: Environment,
  ) {
    this.children = commands.map((command) => startChild(command, { env, stdio: ['pipe', 'pipe', 'pipe'] }));
    for (const child of this.children) {
      const [, out, err] = child.streams;
      child.stdin?.on('error', () => {});
      if (out) createInterface(out).on('line', (line) => this.hear?.(line));
      if (err)
        createInterface(err).on('line', (line) => this.complaints.length < 100 && this.complaints.push(line));
      void child.drained.then(() => {
        this.isOver = true;
        this.onEnd?.();
      });
    }
  }

  async ask(script: string, timeoutSeconds: number): Promise<ProbeRound> {
    const [heard, lines] = [new Map<string, string[]>(), new Map<string, string[]>()];
    let timer: NodeJS.Timeout | undefined;
    const fault = await new Promise<ProbeRound['fault']>((done) => {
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
      for (const { stdin } of this.children) stdin?.write(`${script}\n`);
    });
    clearTimeout(timer);
    if (!fault) this.hear = undefined;
    return { lines, fault };
  }

  /** An idle shell ends with its input. A busy one, whose answer is no longer wanted, is killed. */
  async close(): Promise<void> {
    const { children, hear: isBusy } = this;
    const signal = (name: NodeJS.Signals) => {
      for (const child of children) child.signal(name);
    };
    for (const { stdin } of children) stdin?.end();
    if (isBusy) signal('SIGTERM');
    const timer = setTimeout(signal, isBusy ? 200 : 2000, 'SIGKILL');
    await Promise.all(children.map(({ exited }) => exited));
    clearTimeout(timer);
  }
}
