const PACK_AFTER_CHARACTERS = 2 ** 17;

/** A run's own lines, kept in memory in case its journal is deleted. Compressed, 100,000 steps take a few MB. */
export class JournalCopy {
  private readonly packed: Buffer[] = [];
  private recent = '';

  add(line: string): void {
    this.recent += line;
    if (this.recent.length < PACK_AFTER_CHARACTERS) return;
    // Loaded only now, since most runs never get this far.
    const packed = process.getBuiltinModule('node:zlib').deflateRawSync(this.recent, { level: 1 });
    this.packed.push(Buffer.from(packed));
    this.recent = '';
  }

  /** Each piece is whole lines. */
  *pieces(): Generator<string> {
    for (const bytes of this.packed)
      yield process.getBuiltinModule('node:zlib').inflateRawSync(bytes).toString();
    yield this.recent;
  }
}
