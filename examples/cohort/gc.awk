# The share of G and C among the bases.
{
  bases += length($0)
  strong += gsub(/[GC]/, "")
}
END {
  if (!bases) {
    print "error: no reads are left" >"/dev/stderr"
    exit 1
  }
  printf "%.3f\n", strong / bases >"gc.txt"
  printf "GC content: %.3f\n", strong / bases
}
