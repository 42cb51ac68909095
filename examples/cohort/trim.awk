# Cuts the unknown bases off the end of each read, and keeps the reads that still have `min` bases.
NR % 4 == 2 {
  sub(/N+$/, "")
  if (length($0) >= min) reads[++kept] = $0
}
END {
  if (NR % 4) {
    print "error: " FILENAME " ends in the middle of a read" >"/dev/stderr"
    exit 1
  }
  printf "" >"trimmed.txt"
  for (i = 1; i <= kept; i++) print reads[i] >"trimmed.txt"
  printf "kept %d of %d reads\n", kept, NR / 4
}
