import { bashCommand } from '../base/shell.ts';
import { oneLine } from '../launch/launch.ts';
import { type Child, startChild } from './child.ts';

/** Its input closes when costep dies, however that happens. srun and mpirun end their ranks on SIGTERM. */
const SCRIPT = oneLine(`
  trap '' INT TERM HUP USR1 USR2; groups=();
  while read -r change group; do if [[ $change == + ]]; then groups[group]=-$group; else unset "groups[$group]"; fi; done;
  ((\${#groups[@]})) || exit;
  kill -TERM -- "\${groups[@]}";
  for i in {1..10}; do PATH=/usr/bin:/bin:$PATH sleep 0.5; kill -0 -- "\${groups[@]}" || exit; done;
  kill -KILL -- "\${groups[@]}"`);

/** Ends the steps of a costep that was killed with `kill -9`, so that `--resume` never runs one beside its own orphan. */
export class Reaper {
  private child?: Child;

  guard(children: readonly Child[]): void {
    this.child ??= startChild(bashCommand(SCRIPT, 'costep-reaper'), {
      env: {},
      cwd: '/',
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.tell('+', children);
  }

  release(children: readonly Child[]): void {
    this.tell('-', children);
  }

  async close(): Promise<void> {
    await new Promise((done) =>
      this.child?.stdin?.writable ? this.child.stdin.end(() => done(true)) : done(true),
    );
  }

  private tell(change: string, children: readonly Child[]): void {
    const lines = children.flatMap(({ pid }) => (pid ? [`${change} ${pid}\n`] : []));
    if (this.child?.stdin?.writable) this.child.stdin.write(lines.join(''));
  }
}
