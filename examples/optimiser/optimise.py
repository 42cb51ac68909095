import multiprocessing.pool, subprocess
def loss(x): return float(subprocess.check_output(["costep", "run", "-n1", "-c2", "./model", str(x)])), x
best, pool = 0, multiprocessing.pool.ThreadPool(5)
for step in (4, 1, 0.25): _, best = min(pool.map(loss, [best + step * k for k in range(-2, 3)]))
print("best:", best)
