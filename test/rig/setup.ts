import { installImages, installPrograms, isInstalled, RELEASES, whyNoCluster } from './images.ts';

/** Installs what the tests need where that can be done, and says which tests are skipped where it cannot. */
export default async function setUp({ provide }) {
  const noCluster = whyNoCluster();
  if (!noCluster) {
    await installPrograms('mmdebstrap', 'chromium', 'zsh');
    await installImages(RELEASES);
  }
  const missing = ['chromium', 'zsh'].filter((name) => !isInstalled(name));
  const skipped = [
    ...(noCluster ? [`the tests on real Slurm (test/cluster), because ${noCluster}`] : []),
    ...missing.map((name) => `the tests that need ${name}, because it is not on PATH`),
  ];
  if (skipped.length > 0 && process.env.COSTEP_TEST_ALL)
    throw new Error(`COSTEP_TEST_ALL forbids skipping ${skipped.join('; ')}`);
  provide('hasCluster', !noCluster);
  return () => {
    for (const reason of skipped) console.log(`Skipped ${reason}.`);
  };
}
