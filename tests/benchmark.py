"""Measure the speeds that docs/accuracy.md reports. Run: python -m tests.benchmark

Each figure is the median of several runs on one core. llm-analysis is timed too where it is
installed, aiconfigurator once where it is on the PATH, and the notebooks where Chromium is.
"""

import logging
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

for variable in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

import numpy as np  # noqa: E402

import icmodel as ic  # noqa: E402
from icmodel.widgets._examples import two_board_matrix  # noqa: E402
from tests.browser import speed as browser_speed  # noqa: E402
from tests.jobs import traces  # noqa: E402

GPT3 = "'gpt3-175b', ic.Cluster('dgx-a100', 512), seq_len=2048, global_batch=2048"
DEEPSEEK = "'deepseek-v3', ic.Cluster('dgx-h100', 240), seq_len=4096, global_batch=15360"
SERVING = (
    "ic.search_deployments('deepseek-v3', ic.Cluster('dgx-h200', 8), precision='fp8', "
    "input_len=4000, output_len=1000, max_time_per_token='50 ms', max_time_to_first_token='2 s')"
)
# The same job. The published checkpoint is in fp8, and its config.json comes with the package.
PEER_SERVING = (
    "cli default --model-path deepseek-ai/DeepSeek-V3 --system h200_sxm --total-gpus 64 "
    "--isl 4000 --osl 1000 --tpot 50 --ttft 2000 --database-mode HYBRID"
)


def seconds(work, runs=5):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def fresh(code, runs=5):
    """Seconds and peak megabytes of `code` in a new interpreter."""
    timed = (
        f"import time; t = time.perf_counter(); import icmodel as ic; {code}; t = "
        "time.perf_counter() - t"
    )
    report = "; print(t, [l.split()[1] for l in open('/proc/self/status') if 'VmHWM' in l][0])"
    runs = [
        subprocess.check_output([sys.executable, "-c", timed + report]).split() for _ in range(runs)
    ]
    return statistics.median(float(run[0]) for run in runs), max(
        float(run[1]) for run in runs
    ) * 1024 / 1e6


def peer_plans_per_second():
    from llm_analysis.analysis import LLMAnalysis
    from llm_analysis.config import ModelConfig, ParallelismConfig, get_gpu_config_by_name

    logging.disable(logging.CRITICAL)
    model = ModelConfig(
        name="gpt3", num_layers=96, n_head=96, hidden_dim=12288, vocab_size=50257, max_seq_len=2048
    )
    gpu, splits = get_gpu_config_by_name("a100-sxm-80gb"), [(8, pp) for pp in (16, 32)] * 100

    def evaluate():
        for tp, pp in splits:
            analysis = LLMAnalysis(
                model,
                gpu,
                parallelism_config=ParallelismConfig(
                    tp_size=tp, pp_size=pp, dp_size=4096 // (tp * pp)
                ),
            )
            analysis.training(batch_size_per_gpu=1, global_batch_size=2048, seq_len=2048)

    return len(splits) / seconds(evaluate)


def peer_serving_search(program):
    """Seconds and peak megabytes of one search by aiconfigurator, or its output if it fails."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        search = subprocess.Popen(
            [program, *PEER_SERVING.split()], cwd=folder, stdout=log, stderr=subprocess.STDOUT
        )
        _, status, usage = os.wait4(search.pid, 0)
        elapsed = time.perf_counter() - start
        search.returncode = os.waitstatus_to_exitcode(status)
        if search.returncode:
            log.seek(0)
            return f"failed: {log.read()[-500:]}"
    return f"{elapsed:.1f} s and {usage.ru_maxrss * 1024 / 1e6:.0f} MB in a new interpreter"


def serving_searches():
    cold, megabytes = fresh(SERVING)
    print(
        f"Deployments of DeepSeek-V3 on 64 H200s: {seconds(lambda: eval(SERVING)):.2f} s; "
        f"{cold:.2f} s and {megabytes:.0f} MB in a new interpreter"
    )
    if program := shutil.which("aiconfigurator"):
        print(f"aiconfigurator, the same search: {peer_serving_search(program)}")
    else:
        print("aiconfigurator is not on the PATH; to time it: uv tool install aiconfigurator")


def serving_odds():
    nodes = ("dgx-h100", "dgx-h200", "dgx-b200", "gb200-nvl72", "mi300x-8gpu")
    five = {node: ic.Cluster(node, 4) for node in nodes}
    load = {"input_len": 4000, "output_len": 1000, "max_time_per_token": "50 ms"}
    taken = seconds(lambda: ic.sensitivity("deepseek-v3", five, precision="fp8", **load))
    print(f"The odds of five clusters for serving DeepSeek-V3: {taken:.2f} s")


def sweeps():
    for sizes, clusters in ((1000, 100), (100, 1000)):
        axes = {"size": np.geomspace(8, 2**34, sizes), "nodes": range(1, clusters + 1)}
        taken = seconds(lambda axes=axes: ic.sweep(ic.all_reduce, node="dgx-h100", **axes))
        print(f"Sweeping all-reduce over {sizes:,} sizes and {clusters:,} clusters: {taken:.2f} s")


def large_trace():
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        size = file.write(traces.large(300))
        file.flush()
        taken, megabytes = fresh(f"ic.read_profile({file.name!r}, ic.Cluster('dgx-h100'))", runs=1)
    print(f"Reading a trace of {size / 1e6:.0f} MB: {taken:.1f} s and {megabytes:.0f} MB")


def large_fabric(leaves):
    ports = "".join(f'[{port}] "H-{{leaf:x}}{port:02x}"[1] # 4xNDR\n' for port in range(1, 33))
    hosts = "".join(
        f'Ca 1 "H-{{leaf:x}}{port:02x}" # "n{{leaf}}"\n[1] "S-{{leaf:x}}"[{port}] # 4xNDR\n'
        for port in range(1, 33)
    )
    return "".join(
        ('Switch 64 "S-{leaf:x}"\n' + ports + hosts).format(leaf=leaf)
        for leaf in range(1, leaves + 1)
    )


def large_machine(devices):
    """Bridged pairs under PCIe switches, as `nvidia-smi topo -m` would print them."""
    nearest = {1: "X", 2: "NV4", 4: "PIX", 16: "PXB", 128: "NODE", devices: "SYS"}

    def row(a):
        cells = (
            next(word for span, word in nearest.items() if a // span == b // span)
            for b in range(devices)
        )
        return "\t".join([f"GPU{a}", *cells])

    header = "".join(f"\tGPU{b}" for b in range(devices))
    return "\n".join([header, *map(row, range(devices))]) + "\n"


def main():
    ib, sizes = ic.Cluster("dgx-h100", 128), np.geomspace(8, 2**34, 10**6)
    rivals = [
        {},
        {"network": "roce-400"},
        {"network": "spectrum-x-400"},
        {"network": "roce-400", "oversubscription": 3},
        {"network": "tcp-100"},
    ]
    five = {str(each): ib.replace(**each) for each in rivals}
    work = {"seq_len": 8192, "global_batch": 1024, "tokens": 15e12}
    machine, dumps = (
        ic.read_topology(two_board_matrix()),
        {leaves: large_fabric(leaves) for leaves in (320, 3200)},
    )
    print(
        f"import icmodel: {fresh('pass')[0]:.3f} s; with every public name: "
        f"{fresh('from icmodel import *')[0]:.2f} s"
    )
    print(f"A million all-reduce sizes: {seconds(lambda: ic.all_reduce(sizes, ib).busbw):.3f} s")
    sweeps()
    for name, job in (("GPT-3 on 4,096 A100s", GPT3), ("DeepSeek-V3 on 1,920 H100s", DEEPSEEK)):
        call = f"ic.best_plan({job})"
        cold, megabytes = fresh(call)
        print(
            f"Best plan for {name}: {seconds(lambda call=call: eval(call)):.2f} s; "
            f"{cold:.2f} s and {megabytes:.0f} MB in a new interpreter"
        )
    every = f"ic.search_plans({GPT3})"
    rows = eval(every).height
    print(f"Every plan for GPT-3 that fits: {rows / seconds(lambda: eval(every)):,.0f} a second")
    try:
        print(f"llm-analysis: {peer_plans_per_second():,.0f} plans a second")
    except ImportError:
        print(
            "llm-analysis is not installed; to time it: uv pip install --no-deps llm-analysis "
            "fire termcolor"
        )
    serving_searches()
    print(
        f"Comparing five clusters: {seconds(lambda: ic.compare('llama3-70b', five, **work)):.2f} s"
    )
    print(f"Their odds: {seconds(lambda: ic.sensitivity('llama3-70b', five, **work)):.2f} s")
    serving_odds()
    many = ic.read_topology(large_machine(512))
    print(f"Placing 16 of 512 devices: {seconds(lambda: many.place(16)):.2f} s")
    print(f"Placing 8 of 16 NPUs: {seconds(lambda: machine.place(8)):.2f} s")
    print(
        "A fabric for a million endpoints: "
        f"{seconds(lambda: ic.design_fabric(10**6, 'tomahawk6', breakout=2).cost) * 1e3:.1f} ms"
    )
    for leaves, text in dumps.items():
        print(
            f"Reading a fabric of {32 * leaves:,} endpoints: "
            f"{seconds(lambda text=text: ic.read_fabric(text), 3):.2f} s"
        )
    large = ic.design_fabric(100_000, link="roce-400")
    print(
        f"The cables of 100,000 endpoints: {seconds(large.cables):.2f} s; "
        f"their topology.conf: {seconds(large.to_slurm):.2f} s"
    )
    large_trace()
    browser_speed.main()


if __name__ == "__main__":
    main()
