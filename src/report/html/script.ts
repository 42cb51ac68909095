import { createHash } from 'node:crypto';
import FILTERS from './scripts/filters.js?raw' with { type: 'text' };
import PLOT from './scripts/plot.js?raw' with { type: 'text' };
import TABLES from './scripts/tables.js?raw' with { type: 'text' };

export const SCRIPT = [FILTERS, TABLES, PLOT].join('\n');

/** The page may load nothing, and run no script but this one. */
export const SECURITY_POLICY = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${createHash('sha256').update(SCRIPT).digest('base64')}'`;
