#!/usr/bin/env node
require('../dist/costep.cjs');
