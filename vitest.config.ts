import { defineConfig } from 'vitest/config';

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
    globalSetup: 'test/rig/setup.ts',
    setupFiles: 'test/rig/seed.ts',
    testTimeout: 180_000,
    hookTimeout: 120_000,
    // The tests mostly wait for other processes.
    maxWorkers: 3,
  },
});
