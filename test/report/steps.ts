/** A step of the written step `sim`, which succeeded after `seconds` with one rank on one CPU. */
export function stepOf(name, { seconds = 100, start = 1.7e9, last = {}, ...rest } = {}) {
  const state = rest.state ?? 'succeeded';
  return {
    name,
    written: 'sim',
    state,
    outcome: { state, code: state === 'succeeded' ? 0 : 1 },
    attempts: 1,
    last: {
      launcher: 'srun',
      jobId: '1',
      nodes: 'n8',
      ranks: 1,
      cpus: 1,
      mostRanksOnNode: 1,
      start,
      end: start + seconds,
      ...last,
    },
    ...rest,
  };
}

export function waiting(name) {
  return { name, written: 'sim', state: 'waiting', attempts: 0 };
}
