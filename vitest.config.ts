import { defineConfig } from 'vitest/config';

/** These need a cluster, or start so many processes that `npm run test:quick` would take over three minutes. */
const NOT_QUICK = [
  'test/{cluster,twin}/**',
  'test/project/install.test.ts',
  'test/packed/{local,worker}.test.ts',
  'test/cli/{campaign,control,faults,gpu-memory,result-files,results,sharing,show,stale-results,stream}.test.ts',
  'test/record/released.test.ts',
  'test/report/html.test.ts',
];

export default defineConfig({
  // As the build does.
  plugins: [
    {
      name: 'shell-as-text',
      transform: (text, id) => (id.endsWith('.sh') ? `export default ${JSON.stringify(text)};` : undefined),
    },
  ],
  test: {
    include: ['test/**/*.test.ts'],
    exclude: process.env.COSTEP_TEST_QUICK ? NOT_QUICK : [],
    globalSetup: 'test/rig/setup.ts',
    setupFiles: 'test/rig/seed.ts',
    testTimeout: 180_000,
    hookTimeout: 120_000,
    // The tests mostly wait for other processes.
    maxWorkers: 3,
  },
});
