import { bashCommand } from '../base/shell.ts';
import { oneLine } from '../launch/launch.ts';
import { type Child, startChild } from './child.ts';

/** Its input closes when costep dies, however that happens. srun and mpirun end their ranks on SIGTERM. */
const SCRIPT = oneLine(`
  trap '' INT TERM HUP USR1 USR2; targets=();
  while read -r pid target; do if [[ $target ]]; then targets[pid]=$target; else unset "targets[$pid]"; fi; done;
  ((\${#targets[@]})) || exit;
  kill -TERM -- "\${targets[@]}";
  for i in {1..10}; do PATH=/usr/bin:/bin:$PATH sleep 0.5; kill -0 -- "\${targets[@]}" || exit; done;
  kill -KILL -- "\${targets[@]}"`);

/** Ends the steps of a costep that was killed with `kill -9`, so that `--resume` never runs one beside its own orphan. */
export class Reaper {
  private child?: Child;

  guard(children: readonly Child[]): void {
    this.child ??= startChild(bashCommand(SCRIPT, 'costep-reaper'), {
      env: {},
      cwd: '/',
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.tell(children, ({ pid, target }) => `${pid} ${target}\n`);
  }

  release(children: readonly Child[]): void {
    this.tell(children, ({ pid }) => `${pid}\n`);
  }

  async close(): Promise<void> {
    await new Promise((done) =>
      this.child?.stdin?.writable ? this.child.stdin.end(() => done(true)) : done(true),
    );
  }

  private tell(children: readonly Child[], lineOf: (child: Child) => string): void {
    const lines = children.filter(({ pid }) => pid).map(lineOf);
    if (this.child?.stdin?.writable) this.child.stdin.write(lines.join(''));
  }
}
