import { RELEASES } from '../rig/images.ts';
import { twinsOn } from './twins.ts';

// By default each site takes its part of the listed cases, so that all are run and CI stays short.
const SITES = RELEASES.flatMap((release) => [{ release }, { release, affinity: true }]);

for (const [turn, site] of SITES.entries()) twinsOn(site, (index) => index % SITES.length === turn);
