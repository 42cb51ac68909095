# shellcheck shell=bash disable=SC2154 # set in the other worker*.sh files
# A relay copies one stream of a lane's tasks, which is its own input, to the worker's output.
#
# `read` keeps every byte only if it reads up to a NUL, and its own timeout can lose one. So the lane's flusher
# writes a mark and a NUL into the pipe a moment after the first byte, which ends the `read`. That needs no new
# process. bash reads a byte at a time, so dd is cheaper for more than w_text_bytes.

w_text_bytes=512
# The flusher's wait for a task's first pieces, and for those of a task that keeps writing.
w_flush_seconds=(0.05 0.25)
# The relay waits for costep's `more` after this many pieces of text. A piece that dd copied counts half as many.
w_window=32

w_relay() {
  local LC_ALL=C w_first w_text w_sent w_is_bulk w_nuls
  exec 3>&1
  while read -r -u 6; do
    w_sent=0 w_is_bulk='' w_first='' w_text=''
    while IFS= read -r -d '' -n 1 w_first; do
      w_nuls=$((!${#w_first}))
      if [[ $w_first && ! $w_is_bulk ]]; then
        # A mark that came too late for its own text brings its NUL along.
        [[ $w_first == "${w_flush_mark:0:1}" ]] || printf %d $(((w_sent > 2) * 4 + $1)) >&5
        IFS= read -r -d '' -n "$w_text_bytes" w_text || break
        w_nuls=$((${#w_text} < w_text_bytes))
      fi
      w_text=$w_first$w_text
      w_is_bulk=
      if ((w_nuls)) && [[ $w_text == *"$w_flush_mark" ]]; then
        w_text=${w_text:0:${#w_text}-${#w_flush_mark}}
        [[ $w_text ]] && printf '\036%s text %d %d %q\n' "$w_mark" "$w_lane" "$1" "$w_text" && ((++w_sent))
      else
        w_copy_piece "$1"
      fi
      w_text=
      ((w_sent < w_window)) || w_wait_for_more "$1"
    done
    printf '\036%s closed %d %d %q\n' "$w_mark" "$w_lane" "$1" "$w_first$w_text"
  done
}

# dd's writes are too long to be atomic, so one relay at a time holds the token that allows them.
w_copy_piece() {
  read -r -u 4 -n 1
  printf '\036%s piece %d %d %d %q\n' "$w_mark" "$w_lane" "$1" "$w_nuls" "$w_text"
  # Opened anew, so that only dd's copy of the pipe stops blocking.
  "$w_dd" if=/proc/self/fd/0 iflag=nonblock bs=64k count=8
  # 1 says that the pipe is empty. Anything else may have lost bytes, and the worker learns of it by this exit.
  (($? < 2)) || exit
  w_report sent
  printf x >&4
  ((w_sent += w_window / 2))
  ((w_sent < w_window)) || w_wait_for_more "$1"
  read -r -t 0 && w_is_bulk=1
}

w_wait_for_more() {
  w_report "waits $w_lane $1"
  read -r -u 6
  w_sent=$((w_window / 2))
}

# Reads the numbers of the streams that have text waiting, plus 4 for the longer wait. A relay cannot write the mark
# itself: the pipe may be full.
w_run_flusher() {
  local LC_ALL=C w_stream w_asked
  while read -r -u 6 -n 1 w_stream; do
    w_asked=()
    w_asked[w_stream % 4]=1
    read -r -u 9 -t "${w_flush_seconds[w_stream / 4]}"
    while read -r -u 6 -t 0 && read -r -u 6 -n 1 w_stream; do w_asked[w_stream % 4]=1; done
    for w_stream in "${!w_asked[@]}"; do printf '%s\0' "$w_flush_mark" >>"/proc/self/fd/$((6 + w_stream))"; done
  done
}
