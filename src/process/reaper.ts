import { bashCommand } from '../base/shell.ts';
import { oneLine } from '../launchers/launcher.ts';
import { type Child, startChild } from './child.ts';

/** Its input closes when costep dies, however that happens. srun and mpirun end their ranks on SIGTERM. */
const SCRIPT = oneLine(`
  trap '' INT TERM HUP USR1 USR2; targets=();
  while read -r change target; do pid=\${target#-};
    if [[ $change == + ]]; then targets[pid]=$target; else unset "targets[$pid]"; fi;
  done;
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
    const lines = children.flatMap(({ target }) => (target ? [`${change} ${target}\n`] : []));
    if (this.child?.stdin?.writable) this.child.stdin.write(lines.join(''));
  }
}
