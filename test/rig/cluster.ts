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

/** A job that has been submitted. */
export interface SubmittedJob {
  id: string;
  /** Waits for the end of its script. A job that takes too long is cancelled, and its code is -1. */
  ended(): Promise<Ran>;
}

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
      CROSSED: site.crossedSockets ? '1' : '',
      CACHE_SECONDS: String(site.cacheSeconds ?? ''),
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

  /** Runs a batch script as an ordinary user. */
  async sbatch(header: string, script: string, folder = this.folder()): Promise<Ran> {
    return (await this.submit(header, script, folder)).ended();
  }

  /** Submits NAME.sh, which prints to NAME.out and NAME.err. Jobs in one folder need a name each to run at once. */
  async submit(header: string, script: string, folder = this.folder(), name = 'job'): Promise<SubmittedJob> {
    folder.write(`${name}.sh`, `#!/bin/bash\n#SBATCH ${header}\n(\n${script}\n)\necho $? >${name}.code\n`);
    const uncached = `/run/uncached/${basename(folder.path)}/${name}`;
    const submitted = await this.login(
      `rm -f ${uncached}.code; sbatch --parsable -o ${name}.out -e ${name}.err ${uncached}.sh`,
      folder,
    );
    if (submitted.code !== 0) throw new Error(`sbatch failed: ${submitted.err}`);
    const id = submitted.out.trim();
    const read = (ending: string) => (folder.has(name + ending) ? folder.read(name + ending) : '');
    const ended = async () => {
      // `sbatch --wait` looks only every few seconds, so the script's end is watched for.
      await this.login(
        `for ((n = 1; n < ${TIMEOUT_MS / 125}; n++)); do
           [[ -s ${uncached}.code ]] && exit
           ((n % 10)) || ! listed=$(squeue -h -j ${id}) || [[ $listed ]] || exit
           sleep 0.1
         done
         scancel ${id}`,
        folder,
      );
      const code = Number.parseInt(read('.code') || '-1', 10);
      return { code, out: read('.out'), err: read('.err'), folder, job: id };
    };
    return { id, ended };
  }

  /** Runs `action` while slurmctld is stopped. A request then fails after MessageTimeout: 10 s, unless `conf` sets it. */
  async withoutController<T>(action: () => Promise<T>): Promise<T> {
    await this.asRoot('kill -STOP $(</run/slurmctld.pid)');
    try {
      return await action();
    } finally {
      await this.asRoot('kill -CONT $(</run/slurmctld.pid)');
    }
  }

  /** Ends all of a node's processes at once, as a power cut does, and tells Slurm that it is down. */
  async takeDown(node: string): Promise<void> {
    await this.asRoot(
      `pkill -9 -P $(</run/${node}.pid); scontrol update node=${node} state=down reason=test`,
    );
  }

  /** Boots a node that was taken down, and waits until it can take jobs. */
  async bringBack(node: string): Promise<void> {
    this.supervisor.stdin?.write(`${node}\n`);
    await this.asRoot(
      `scontrol update node=${node} state=resume 2>/dev/null
       await sh -c 'sinfo -h -n ${node} -o %T | grep -qx idle'`,
    );
  }

  private async asRoot(script: string): Promise<void> {
    const { code, err } = await this.login(script, undefined, 'root');
    if (code !== 0) throw new Error(`${script}: ${err}`);
  }

  /** Runs a script on the login node, inside an allocation. */
  salloc(header: string, script: string, folder = this.folder()): Promise<Ran> {
    folder.write('session.sh', script);
    return this.login(`salloc --quiet ${header} bash session.sh`, folder);
  }

  async stop(): Promise<void> {
    this.supervisor.stdin?.end();
    if (this.supervisor.exitCode === null) await once(this.supervisor, 'exit');
    const ownCgroups = `for controller in devices freezer; do
      mount -t cgroup -o $controller $controller "$1" && find "$1/$2"-* -depth -type d -delete
    done`;
    await execa('unshare', ['--mount', 'sh', '-c', ownCgroups, 'sh', this.shared, basename(this.state)], {
      reject: false,
    });
    for (const path of [this.state, this.shared]) rmSync(path, { recursive: true, force: true });
  }
}
