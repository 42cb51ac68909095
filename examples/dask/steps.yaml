# A Dask cluster over two nodes, and three analyses that use it. It needs dask, distributed and openssl on PATH.
#   costep submit -N2 --ntasks-per-node=3 -t 10 -- -f steps.yaml
defaults:
  # Any user of the cluster can reach these ports, and Dask runs the code that it is sent. Its password is a TLS key.
  env:
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE: key.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: key.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: key.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: key.pem

steps:
  - name: key
    command: umask 077; openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=dask -keyout key.pem -out key.pem
    writes: key.pem

  - name: scheduler
    service: true
    after: [key]
    ready: "output:Scheduler at"
    command: dask scheduler --port {scheduler.port} --no-dashboard

  - name: workers
    service: true
    after: [scheduler]
    nodes: 2
    ready: "output:Registered to"
    command: dask worker tls://{scheduler.host}:{scheduler.port} --nthreads 1 --no-nanny --no-dashboard

  - name: sum-{power}
    each: { power: 1..3 }
    after: [workers]
    output: sums/{power}
    error: sums/{power}.err
    command: python sum.py tls://{scheduler.host}:{scheduler.port} {power}
