import { bashCommand } from '../base/shell.ts';
import { piece } from '../shell/scripts.ts';
import { type Child, startChild } from './child.ts';

/** Ends the steps of a costep that crashed or was killed with `kill -9`. */
export class Reaper {
  private child?: Child;

  /** Called before a launch too, so that no step ever runs with no reaper there. */
  start(): void {
    if (this.child?.pid) return;
    this.child = startChild(bashCommand(piece('reap'), 'costep-reaper'), {
      env: {},
      cwd: '/',
      stdio: ['pipe', 'ignore', 'ignore'],
    });
  }

  guard(children: readonly Child[]): void {
    for (const { target } of children) if (target) this.tell(`+ ${target}`);
  }

  release(children: readonly Child[]): void {
    for (const { target } of children) if (target) this.tell(`- ${target}`);
  }

  /** One line of bash to run once the steps have been ended. It replaces the last one given. */
  finishWith(command: string): void {
    this.tell(`! ${command}`);
  }

  async close(): Promise<void> {
    const input = this.child?.stdin;
    if (input?.writable) await new Promise((done) => input.end(done));
  }

  private tell(line: string): void {
    this.start();
    if (this.child?.stdin?.writable) this.child.stdin.write(`${line}\n`);
  }
}
