import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa, execaSync } from 'execa';
import { findProgram } from '../../src/base/files.ts';
import { PROJECT } from './project.ts';

/** The Debian suite that ships each Slurm release. */
const SUITES = { '20.11': 'bullseye', '22.05': 'bookworm', '24.11': 'trixie' };
export type Release = keyof typeof SUITES;
export const RELEASES = Object.keys(SUITES) as Release[];

export const CACHE = process.env.COSTEP_TEST_CACHE ?? '/var/cache/costep-test';

export function imageOf(release: Release): string {
  return join(CACHE, release);
}

/** Why this machine cannot have a test cluster, if it cannot. */
export function whyNoCluster(): string | undefined {
  if (process.env.COSTEP_TEST_CLUSTER === 'off') return 'COSTEP_TEST_CLUSTER is off';
  if (process.getuid?.() !== 0) return 'the test cluster needs root';
  if (!existsSync('/etc/debian_version')) return 'the test cluster is built with the tools of Debian';
  const { failed } = execaSync('unshare', ['--mount', '--net', '--pid', '--fork', 'true'], { reject: false });
  return failed ? 'this machine allows no private namespaces' : undefined;
}

export function isInstalled(program: string): boolean {
  return findProgram(program) !== undefined;
}

/** Installs those of these programs that are missing. Each is named after its Debian package. */
export async function installPrograms(...names: string[]): Promise<void> {
  const missing = names.filter((name) => !isInstalled(name));
  if (missing.length === 0) return;
  console.log(`Installing ${missing.join(', ')}`);
  const env = { DEBIAN_FRONTEND: 'noninteractive' };
  await execa('apt-get', ['update'], { env });
  await execa('apt-get', ['install', '--yes', '--no-install-recommends', ...missing], { env });
}

/** Builds the images that are missing, and adds new packages to the others. */
export async function installImages(releases: Release[]): Promise<void> {
  const missing = releases.filter((release) => !existsSync(imageOf(release)));
  if (missing.length > 0) {
    await installPrograms('mmdebstrap');
    console.log(`Installing Slurm ${missing.join(', ')} into ${CACHE}; this takes a few minutes, once`);
  }
  mkdirSync(CACHE, { recursive: true });
  await Promise.all(
    releases.map((release) =>
      execa(join(PROJECT, 'test/rig/install.sh'), [SUITES[release], imageOf(release)]),
    ),
  );
}
