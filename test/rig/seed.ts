import fc from 'fast-check';

fc.configureGlobal({ seed: Number(process.env.COSTEP_TEST_SEED ?? 20_251), numRuns: 300 });
