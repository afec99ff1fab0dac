"""Small profiler traces, whose times in microseconds can be added up by hand."""

import json


def event(category, name, start, duration, **arguments):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "ts": start,
        "dur": duration,
        "args": arguments,
    }


def trace(rank, kernels, *, ranks=2, step=10_000, extra=()):
    """One step. A kernel is (name, start, duration, arguments), and all are launched at once."""
    events = [event("user_annotation", "ProfilerStep#1", 0, step), *extra]
    for number, (name, start, duration, arguments) in enumerate(kernels):
        events.append(event("cuda_runtime", "cudaLaunchKernel", number, 1, correlation=number))
        events.append(event("kernel", name, start, duration, correlation=number, **arguments))
    document = {
        "host_name": "secret-host",
        "traceName": "/home/secret-user/trace.json",
        "distributedInfo": {"rank": rank, "world_size": ranks},
        "traceEvents": events,
    }
    return json.dumps(document).encode()


def stated(name="allreduce", dtype="Float", elements=25_000_000, **more):
    return {"Collective name": name, "dtype": dtype, "In msg nelems": elements, **more}


def late_pair(arguments=None):
    """Rank 1 computes 3 ms longer. Both then transfer for 1 ms, and compute for 2 ms more."""
    arguments = stated() if arguments is None else arguments
    return [
        trace(
            rank,
            [
                ("gemm", 0, computed, {}),
                ("ncclDevKernel_Generic", computed, 8000 - computed, arguments),
                ("adam", 8000, 2000, {}),
            ],
        )
        for rank, computed in enumerate((4000, 7000))
    ]


def large(megabytes):
    """A trace of about that size, with events as long as real ones."""
    padding = {"Input Dims": [[1024, 4096]] * 4, "External id": 1, "Call stack": "x" * 120}
    one = json.dumps(event("cpu_op", "aten::mm", 0, 1, **padding))
    kernels = megabytes * 10**6 // (len(one) * 3 + 300)
    traced = [
        ("ncclDevKernel_Generic", 10 * n, 9, stated()) if n % 100 == 99 else ("gemm", 10 * n, 9, {})
        for n in range(kernels)
    ]
    return trace(0, traced, step=10 * kernels, extra=[json.loads(one)] * (3 * kernels))
