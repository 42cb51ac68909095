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
    this.tell(children.flatMap(({ target }) => (target ? [`+ ${target}`] : [])));
  }

  release(children: readonly Child[]): void {
    this.tell(children.flatMap(({ target }) => (target ? [`- ${target}`] : [])));
  }

  /** One line of bash to run once the steps have been ended. It replaces the last one given. */
  finishWith(command: string): void {
    this.tell([`! ${command}`]);
  }

  async close(): Promise<void> {
    const input = this.child?.stdin;
    await new Promise((done) => (input?.writable ? input.end(() => done(true)) : done(true)));
  }

  private tell(lines: string[]): void {
    if (lines.length === 0) return;
    this.start();
    if (this.child?.stdin?.writable) this.child.stdin.write(`${lines.join('\n')}\n`);
  }
}
