# Workers that look words up in a redis server, which runs for as long as they do. It needs redis-server on PATH.
#   costep submit -N2 --ntasks-per-node=2 -t 10 -- -f steps.yaml
steps:
  # Any user of the cluster can reach the server's port. A password on a command line would show in ps.
  - name: password
    command: umask 077; head -c 24 /dev/urandom | base64 >password
    writes: password

  - name: db
    service: true
    after: [password]
    command: echo "requirepass $(<password)" | redis-server - --port {db.port} --save ''

  # Each job has a server of its own, which starts empty.
  - name: load
    setup: true
    ntasks: 1
    after: [db]
    command: |
      export REDISCLI_AUTH=$(<password)
      xargs redis-cli -e -h {db.host} -p {db.port} SADD words <words.txt

  - name: count-{letter}
    each: { letter: [a, c, n, r, s, t] }
    after: [load]
    output: counts/{letter}
    command: |
      export REDISCLI_AUTH=$(<password)
      redis-cli -e -h {db.host} -p {db.port} SMEMBERS words | grep -c '^{letter}'

  - name: total
    after: [count-*]
    output: total
    command: awk '{ sum += $1 } END { print sum }' counts/*
