# shellcheck shell=bash disable=SC2154 # set in the other worker*.sh files
# A relay copies one stream of a lane's tasks, which is its own input, to the worker's output.

# Pieces that a relay sends before it waits for costep's word after each.
w_free_pieces=2

# bash only waits for the first byte, so a silent task costs no process. dd copies the rest: bash would drop NULs.
w_relay() {
  local LC_ALL=C w_first w_pieces w_waits
  exec 3>&1
  while read -r -u 6; do
    w_pieces=0
    while IFS= read -r -d '' -n 1 w_first; do
      w_waits=$((++w_pieces > w_free_pieces))
      read -r -u 4 -n 1
      printf '\036%s piece %d %d %d\n' "$w_mark" "$w_lane" "$1" "'$w_first"
      # Opened anew, so that only dd's copy of the pipe stops blocking.
      "$w_dd" if=/proc/self/fd/0 iflag=nonblock bs=64k count=8
      # 1 says that the pipe is empty. Anything else may have lost bytes, and the worker learns of it by this exit.
      (($? < 2)) || exit
      w_report "sent $w_waits"
      printf x >&4
      ((w_waits)) && read -r -u 6
    done
    w_report "closed $w_lane $1"
  done
}
