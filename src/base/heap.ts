/** For work on many steps, which outlive the young heap: V8 would let the old one grow to four times what is in use. */
export function limitHeapGrowth(): void {
  process.getBuiltinModule('node:v8').setFlagsFromString('--heap-growing-percent=20');
}
