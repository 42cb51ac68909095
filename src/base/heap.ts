let limit = Infinity;

/** For work on many steps, which outlive the young heap: V8 would let the old one grow by 300%. The lowest limit holds. */
export function limitHeapGrowth(percent = 20): void {
  limit = Math.min(limit, percent);
  process.getBuiltinModule('node:v8').setFlagsFromString(`--heap-growing-percent=${limit}`);
}
