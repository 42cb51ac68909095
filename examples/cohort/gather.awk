# Reads the names and states of the gc steps, and writes one table of the samples that came through.
BEGIN { print "sample,gc" >"cohort.csv" }
$2 == "succeeded" {
  sample = substr($1, length("gc-") + 1)
  getline gc <("work/" sample "/gc.txt")
  print sample "," gc >"cohort.csv"
  gathered++
}
END { printf "gathered %d of %d samples\n", gathered, NR - 1 }
