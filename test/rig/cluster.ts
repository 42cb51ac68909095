import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { execa } from 'execa';
import { CONDA, OLD_BASH } from './conda.ts';
import { configOf, GPUS, NODES, type Site } from './config.ts';
import { Folder, type Ran } from './folder.ts';
import { imageOf } from './images.ts';
import { PROJECT } from './project.ts';

const PATH = '/opt/costep/test/programs:/opt/node:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin';
const TIMEOUT_MS = Number(process.env.COSTEP_TEST_TIMEOUT ?? 150) * 1000;

/** A real three-node Slurm cluster in private namespaces. */
export class Cluster {
  private constructor(
    readonly site: Site,
    private readonly state: string,
    private readonly shared: string,
    private readonly supervisor: ReturnType<typeof spawn>,
  ) {}

  static async start(site: Site): Promise<Cluster> {
    // Each node has a /tmp of its own, so nothing shared can lie there.
    const [state, shared] = ['state', 'shared'].map((name) => mkdtempSync(`/var/tmp/costep-${name}-`)) as [
      string,
      string,
    ];
    chmodSync(shared, 0o755);
    for (const [path, lines] of Object.entries(configOf(site, state))) {
      mkdirSync(dirname(join(state, 'etc', path)), { recursive: true });
      writeFileSync(join(state, 'etc', path), `${lines.join('\n')}\n`);
    }
    const log = openSync(join(state, 'boot.log'), 'w');
    const env = {
      PATH,
      PROJECT,
      STATE: state,
      SHARED: shared,
      IMAGE: imageOf(site.release),
      NODES: NODES.join(' '),
      GPUS: String(GPUS),
      VENDOR: site.amd ? 'amd' : 'nvidia',
      MINORS: site.minorsByBus?.join(' ') ?? '',
      CONDA,
      OLD_BASH: site.oldBash ? OLD_BASH : '',
      NODE: realpathSync(process.execPath),
    };
    const namespaces = ['--mount', '--uts', '--ipc', '--net', '--pid', '--kill-child'];
    const supervisor = spawn('unshare', [...namespaces, join(PROJECT, 'test/rig/boot.sh'), 'enter'], {
      env,
      stdio: ['pipe', log, log, 'pipe'],
    });
    const [word] = await Promise.race([
      once(supervisor.stdio[3] as Readable, 'data'),
      once(supervisor, 'exit'),
    ]);
    if (String(word) !== 'ready\n')
      throw new Error(
        `the cluster did not start; its logs are in ${state}\n${readFileSync(join(state, 'boot.log'), 'utf8')}`,
      );
    return new Cluster(site, state, shared, supervisor);
  }

  /** A new folder on the shared file system. */
  folder(files: Record<string, string> = {}): Folder {
    return new Folder(this.shared, files);
  }

  /** Runs bash on the login node. */
  async login(script: string, folder = this.folder(), user = 'alice'): Promise<Ran> {
    const { pid } = this.supervisor;
    const first = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').trim();
    const enter = ['--target', first, '--mount', '--uts', '--ipc', '--net', '--pid', '--root', '--wd'];
    const identity = [
      'setpriv',
      `--reuid=${user}`,
      `--regid=${user}`,
      '--init-groups',
      'env',
      '-C',
      folder.path,
    ];
    const env = { PATH, HOME: user === 'root' ? '/root' : `/home/${user}`, USER: user, SHELL: '/bin/bash' };
    const result = await execa('nsenter', [...enter, ...identity, 'bash', '--norc', '-c', script], {
      env,
      extendEnv: false,
      reject: false,
      stdin: 'ignore',
      timeout: TIMEOUT_MS,
      stripFinalNewline: false,
    });
    return { code: result.exitCode ?? -1, out: result.stdout, err: result.stderr, folder };
  }

  /** Runs a batch script as an ordinary user. `sbatch --wait` looks only every few seconds, so the script's end is watched for. */
  async sbatch(header: string, script: string, folder = this.folder()): Promise<Ran> {
    folder.write('job.sh', `#!/bin/bash\n#SBATCH ${header}\n(\n${script}\n)\necho $? >job.code\n`);
    const submitted = await this.login(
      `rm -f job.code; job=$(sbatch --parsable -o job.out -e job.err job.sh) || exit
       for ((n = 1; n < ${TIMEOUT_MS / 125}; n++)); do [[ -s job.code ]] && break; ((n % 10)) || [[ $(squeue -h -j $job) ]] || break; sleep 0.1; done
       [[ -s job.code ]] || scancel $job; echo $job`,
      folder,
    );
    if (submitted.code !== 0) throw new Error(`sbatch failed: ${submitted.err}`);
    const read = (name: string) => (folder.has(name) ? folder.read(name) : '');
    return {
      code: Number.parseInt(read('job.code') || '-1', 10),
      out: read('job.out'),
      err: read('job.err'),
      folder,
      job: submitted.out.trim(),
    };
  }

  /** Runs a script on the login node, inside an allocation. */
  salloc(header: string, script: string, folder = this.folder()): Promise<Ran> {
    folder.write('session.sh', script);
    return this.login(`salloc --quiet ${header} bash session.sh`, folder);
  }

  async stop(): Promise<void> {
    this.supervisor.stdin?.end();
    if (this.supervisor.exitCode === null) await once(this.supervisor, 'exit');
    const ownCgroups = `mount -t cgroup -o devices devices "$1" && find "$1/$2"-* -depth -type d -delete`;
    await execa('unshare', ['--mount', 'sh', '-c', ownCgroups, 'sh', this.shared, basename(this.state)], {
      reject: false,
    });
    for (const path of [this.state, this.shared]) rmSync(path, { recursive: true, force: true });
  }
}
